import pytest

from tests.rigs.crds import clear_custom_objects, install_crds
from tests.rigs.kube_access import ensure_namespace, kubeconfig_granting
from tests.standins.kube_front import fronted, kubeconfig


@pytest.fixture
def front(kube, write, monkeypatch):
    """Puts a recording proxy before the default cluster."""
    with fronted(kube) as proxy:
        monkeypatch.setenv("KUBECONFIG", write("front.yaml", kubeconfig(proxy.url)))
        yield proxy


@pytest.fixture
def grant(kube, write, monkeypatch):
    """From now on, the default cluster allows exactly these needs."""

    def limit_to(needs):
        monkeypatch.setenv("KUBECONFIG", write("granted.yaml", kubeconfig_granting(kube, needs)))

    return limit_to


@pytest.fixture
def crds(kube):
    install_crds(kube)
    ensure_namespace(kube, "node-feature-discovery")
    yield
    install_crds(kube)
    clear_custom_objects(kube)
