"""Small inputs that many tests share."""

DOMAIN = "accelerator.topology.test/domain"


def model(**leaves):
    """`model(leaf1="n[1-4]")`: leaves under one spine, each with a domain of its own."""
    return {
        "switches": {"spine": {"switches": list(leaves)}},
        "blocks": [
            {"switch": leaf, "nodes": [nodes], "annotations": {DOMAIN: f"nvl-{leaf}"}}
            for leaf, nodes in leaves.items()
        ],
    }


def large_model(nodes, name=lambda first, size: [f"node[{first + 1:06}-{first + size:06}]"]):
    """YAML text: 18 nodes to a leaf and domain, and 16 switches to the one above."""
    firsts = range(0, nodes, 18)
    lines, level, tier = ["switches:"], [f"t0-{n}" for n in range(len(firsts))], 0
    while len(level) > 1:
        tier += 1
        groups = [level[start : start + 16] for start in range(0, len(level), 16)]
        level = [f"t{tier}-{n}" for n in range(len(groups))]
        for switch, children in zip(level, groups, strict=True):
            lines += [f"  {switch}:", f"    switches: [{', '.join(children)}]"]
    lines.append("blocks:")
    for leaf, first in enumerate(firsts):
        names = ", ".join(f'"{each}"' for each in name(first, min(18, nodes - first)))
        lines += [f"- switch: t0-{leaf}", f"  nodes: [{names}]", "  annotations:"]
        lines.append(f"    {DOMAIN}: nvl-{leaf}")
    return "\n".join(lines) + "\n"


def one_target(model_file, engine, params, **settings):
    """A configuration in which the source `fabric` feeds the target `out`."""
    return {
        "sources": {"fabric": {"provider": "test", "params": {"input": model_file}}},
        "targets": {"out": {"source": "fabric", "engine": engine, "params": params}},
        **settings,
    }
