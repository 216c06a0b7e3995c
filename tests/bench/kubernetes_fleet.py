"""A cluster of unlabelled nodes and its model, for the Kubernetes benchmarks."""

import json
from concurrent.futures import ThreadPoolExecutor

import yaml


def place(number):
    return f"leaf{number // 18}", f"spine{number // 288}", "core", f"nvl{number // 18}"


def populate(kube, folder, count):
    """Returns a configuration that labels the nodes `n0`, `n1`, ..."""
    with ThreadPoolExecutor(16) as pool:
        for _ in pool.map(lambda n: kube.add_node(f"n{n}") and None, range(count)):
            pass
    children, blocks = {}, []
    for first in range(0, count, 18):
        leaf, spine, core, domain = place(first)
        children.setdefault(spine, set()).add(leaf)
        children.setdefault(core, set()).add(spine)
        nodes = [f"n[{first}-{min(first + 18, count) - 1}]"]
        annotations = {"accelerator.topology.test/domain": domain}
        blocks.append({"switch": leaf, "nodes": nodes, "annotations": annotations})
    switches = {name: {"switches": sorted(below)} for name, below in children.items()}
    (folder / "model.yaml").write_text(yaml.safe_dump({"switches": switches, "blocks": blocks}))
    cluster = {"kubeconfig": str(kube.kubeconfig)}
    config = {
        "store": str(folder / "store"),
        "sources": {
            "s": {"provider": "test", "params": {"modelFileName": str(folder / "model.yaml")}}
        },
        "targets": {"t": {"source": "s", "engine": "k8s", "params": {"cluster": cluster}}},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


def count_labelled(kube):
    return sum("fabric.topograph.run/tier-0" in labels for labels in kube.labels().values())
