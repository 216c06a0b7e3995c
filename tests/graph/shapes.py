"""A graph's groups, without their names."""

from fabricmap.graph.hostlist import compress


def tiers(graph):
    """For each tier, closest first, the host list of each group."""
    groups = {}
    for instance in graph.instances:
        for tier, switch in enumerate(instance.path):
            groups.setdefault(tier, {}).setdefault(switch, []).append(instance.id)
    return [sorted(map(compress, tier.values())) for tier in groups.values()]


def domains(graph):
    return {instance.id: instance.domain for instance in graph.instances if instance.domain}


def found(graph):
    return sorted((finding.kind, compress(finding.nodes)) for finding in graph.findings)
