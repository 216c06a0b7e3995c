"""Turns `Params.needs()` into the RBAC objects that grant exactly those needs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fabricmap.backends.kubernetes.api import Object
from fabricmap.inputs.params import Need

_GROUP = "rbac.authorization.k8s.io"


def rules_by_namespace(needs: Iterable[tuple[Need, str]]) -> dict[str, list[Object]]:
    """Sorted policy rules for each namespace; under "" those for the whole cluster."""
    verbs_of = defaultdict(set)
    for need, value in needs:
        if need is Need.RBAC:
            scoped, _, verb = value.rpartition(":")
            namespace, _, path = scoped.rpartition(":")
            group, _, resource = path.partition("/")
            verbs_of[namespace, group, resource].add(verb)
    rules = defaultdict(list)
    for (namespace, group, resource), verbs in sorted(verbs_of.items()):
        everywhere = verbs_of.get(("", group, resource), set()) if namespace else set()
        if wanted := sorted(verbs - everywhere):
            rules[namespace].append(
                {"apiGroups": [group], "resources": [resource], "verbs": wanted}
            )
    return dict(rules)


def rbac_objects(
    name: str, needs: Iterable[tuple[Need, str]], subjects: Sequence[Object]
) -> list[Object]:
    """A ClusterRole, a Role for each namespace, and their bindings, all called `name`.

    A subject is such as `{"kind": "User", "name": "app"}`.
    """
    objects: list[Object] = []
    for namespace, rules in rules_by_namespace(needs).items():
        kind = "Role" if namespace else "ClusterRole"
        metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
        role = {"apiVersion": f"{_GROUP}/v1", "kind": kind, "metadata": metadata, "rules": rules}
        binding = {
            "apiVersion": f"{_GROUP}/v1",
            "kind": f"{kind}Binding",
            "metadata": dict(metadata),
            "roleRef": {"apiGroup": _GROUP, "kind": kind, "name": name},
            "subjects": [dict(subject) for subject in subjects],
        }
        objects += role, binding
    return objects
