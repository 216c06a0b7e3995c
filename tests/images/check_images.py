"""`make images`: both Dockerfiles, built by buildah, and their entry points started.

No registry is used, so the base is a stand-in: see tests/rigs/image-base.sh. It needs root.
"""

import json
import os
import re
import signal
import subprocess
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import urllib3

from tests import offline
from tests.infra.workspace import build_dist, python312
from tests.rigs import PROJECT, RIGS, SCRIPTS, free_port, listening, require, wait_for

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


class Buildah:
    def __init__(self, folder):
        self.folder = folder
        self._command = [require("packaging", "buildah"), "--storage-driver=vfs"]
        self._command += [f"--root={folder}/images", f"--runroot={folder}/run"]
        self._env = os.environ | {"BUILDAH_ISOLATION": "chroot"}

    def __call__(self, *args, env=None):
        argv, env = [*self._command, *args], self._env | (env or {})
        done = subprocess.run(argv, env=env, text=True, capture_output=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout.strip()

    def build(self, name, dockerfile, context):
        """Returns a container of the image."""
        flags = ["--pull-never", "--build-arg=BASE=localhost/base", f"--tag={name}"]
        self("build", *flags, "--file", dockerfile, context, env=offline.registry_environment())
        return self("from", "--pull-never", name)

    @contextmanager
    def started(self, container, env):
        """Runs the image's own entry point and command. It sees `shared` as /shared."""
        image = json.loads(self("inspect", container))["OCIv1"]["config"]
        with TemporaryDirectory() as shared:  # a socket's path must be short
            Path(shared).chmod(0o777)
            flags = [f"--env={name}={value}" for name, value in env(Path(shared)).items()]
            argv = [*self._command, "run", f"--volume={shared}:/shared", *flags, container, "--"]
            argv += image["Entrypoint"] + image.get("Cmd", [])
            process = subprocess.Popen(argv, env=self._env, start_new_session=True)
            try:
                yield process, Path(shared)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                process.wait(60)


@pytest.fixture(scope="module")
def buildah():
    archive, python = RIGS / "images/base.tar", Path(python312()).parents[1]
    if not archive.exists():
        require("packaging", "mmdebstrap")
        env = os.environ | offline.registry_environment()
        subprocess.run([SCRIPTS / "image-base.sh", archive, python], env=env, check=True)
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        buildah = Buildah(folder)
        base = buildah("from", "scratch")
        buildah("add", base, archive, "/")
        settings = [f"--env={name}={CERTIFICATES}" for name in ("PIP_CERT", "SSL_CERT_FILE")]
        buildah("config", f"--env=PATH={python}/bin:/usr/sbin:/usr/bin", *settings, base)
        buildah("run", base, "chmod", "a+rx", *python.parents)  # it may lie in root's home
        buildah("commit", "--rm", "--disable-compression", base, "base")
        yield buildah


@pytest.fixture(scope="module")
def runner(buildah):
    return buildah.build("runner", PROJECT / "functions/runner/Dockerfile", PROJECT)


def test_the_runner_serves_a_topology(buildah, runner):
    port = free_port()
    config = {
        "store": "/var/lib/fabricmap/store",
        "http": {"host": "127.0.0.1", "port": port},
        "sources": {"model": {"provider": "test", "params": {"modelFileName": "small-tree"}}},
        "targets": {
            "file": {
                "source": "model",
                "engine": "graph",
                "params": {"topologyConfigPath": "/shared/graph.json"},
            }
        },
    }

    def env(shared):
        (shared / "config.json").write_text(json.dumps(config))
        return {"FABRICMAP_CONFIG": "/shared/config.json"}

    with buildah.started(runner, env) as (process, shared):
        published = shared / "graph.json"
        wait_for(lambda: published.exists() or process.poll() is not None, "the first refresh", 180)
        assert "leaf1" in published.read_text() and published.stat().st_uid == 65532
        assert urllib3.request("GET", f"http://127.0.0.1:{port}/healthz").status == 200
    wait_for(lambda: not listening(port), "the runner to stop")


@pytest.mark.fault("D42")
def test_the_runner_has_its_tools_and_every_sdk(buildah, runner):
    version = buildah("run", runner, "--", "dpkg-query", "--show", "infiniband-diags")
    assert int(re.search(r"\t(\d+)", version)[1]) >= 50  # XDR
    buildah("run", runner, "--", "sh", "-c", "command -v ibnetdiscover && ssh -G localhost")
    sdks = "import boto3, google.cloud.storage, kubernetes, nebius, oci, paramiko"
    buildah("run", runner, "--", "python", "-c", sdks)


def test_ocis_image_is_built_from_a_package_of_make_dist_and_listens(buildah, tmp_path):
    dist = Path(os.environ.get("DIST") or build_dist(tmp_path / "dist", "oci"))
    (index,) = dist.glob(f"fabricmap-oci-{os.uname().machine}.json")
    context = tmp_path / "context"
    with zipfile.ZipFile(dist / json.loads(index.read_text())["publish-k8s"]) as package:
        package.extractall(context)
    container = buildah.build("function", context / "functions/oci/Dockerfile", context)
    buildah("config", "--user=1000:1000", container)  # as OCI runs it

    # fdk imports a handler only at its first call, which would need a cloud.
    handlers = ", ".join(f"functions.oci.{name}" for name in ("api", "trigger", "wait", "worker"))
    buildah("run", container, "--", "python3.12", "-c", f"import kubernetes, {handlers}")
    env = {"FN_FORMAT": "http-stream", "FN_LISTENER": "unix:/shared/fn.sock"}
    env["FABRICMAP_HANDLER"] = "worker"
    with buildah.started(container, lambda shared: env) as (process, shared):
        wait_for(lambda: (shared / "fn.sock").exists() or process.poll() is not None, "fdk")
        assert (shared / "fn.sock").is_socket()
