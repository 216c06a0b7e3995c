"""Finds the nodes that have left their NVLink domain, and the domains that are too small."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from fabricmap.graph.cables import name_patterns, usual_value
from fabricmap.graph.hostlist import abbreviate
from fabricmap.graph.model import CableFault, Graph, Instance, Task, nodes_named

_SEVERAL = 3  # this many domains of at most half the usual size are another model of rack


def domain_faults(graph: Graph, previous: Graph | None) -> Iterator[CableFault]:
    """Judge the domains against each other, and each node's domain against its previous one."""
    members: dict[str, list[Instance]] = defaultdict(list)
    for instance in graph.instances:
        if instance.domain:
            members[instance.domain].append(instance)
    sizes = Counter(map(len, members.values()))
    usual = usual_value(sizes.elements()) or 0
    small = {
        domain: instances
        for domain, instances in members.items()
        if (size := len(instances)) < usual and not (2 * size <= usual and sizes[size] >= _SEVERAL)
    }
    left = dict(_beside_small_domains(graph, small, usual))
    left |= _lost_since(previous, graph, members) if previous else {}
    silent = nodes_named(graph.findings, "unanswered")
    for host, domain in left.items():
        if host not in silent:
            action = "check its NVLink connections, its GPUs' fabric state and the fabric manager"
            message = f"{host} is no longer in NVLink domain {domain}"
            work = (Task(action, (host, "", "", "")),)
            yield CableFault("left-domain", host, message, (host,), devices=(host,), work=work)
    for domain, instances in small.items():
        nodes = list(map(graph.node_name, instances))
        yield CableFault(
            "small-domain",
            domain,
            f"NVLink domain {domain} has {len(nodes)} nodes, not {usual} as most: "
            f"{abbreviate(nodes)}",
            devices=(domain, *nodes, *(host for host in left if left[host] == domain)),
            work=(Task("find the nodes that this NVLink domain lacks", (domain, "", "", "")),),
        )


def hosts_in_domains(graph: Graph) -> set[str]:
    """Return the hosts that share an NVLink domain with another."""
    sizes = Counter(instance.domain for instance in graph.instances if instance.domain)
    return {instance.id for instance in graph.instances if sizes[instance.domain] > 1}


def _lost_since(
    previous: Graph, graph: Graph, members: Mapping[str, list[Instance]]
) -> Iterable[tuple[str, str]]:
    """Yield each host that shared a domain, and now has none or one of its own."""
    for host in sorted(hosts_in_domains(previous) - hosts_in_domains(graph)):
        was, now = previous.by_id[host].domain, graph.by_id.get(host)
        if now and now.domain != was and (not now.domain or was in members):
            yield host, was


def _beside_small_domains(
    graph: Graph, small: Mapping[str, list[Instance]], usual: int
) -> Iterator[tuple[str, str]]:
    """Yield the hosts that have probably left a small domain, which needs no earlier scan.

    They have no domain, share a leaf with the domain's members, and are named like them.
    """
    if not small:
        return
    pattern = name_patterns(graph.by_id)
    outside = defaultdict(list)
    for instance in graph.instances:
        if instance.path and not instance.domain:
            outside[instance.path[0], pattern[instance.id]].append(instance.id)
    for domain, instances in small.items():
        places = {(member.path[0], pattern[member.id]) for member in instances if member.path}
        hosts = [host for place in sorted(places) for host in outside.get(place, ())]
        if len(instances) + len(hosts) <= usual:
            yield from ((host, domain) for host in hosts)
