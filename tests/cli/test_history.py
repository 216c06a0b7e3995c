"""`history` and the log tell one timeline, with a real slurmctld."""

import json
import logging

import pytest

from tests.fault_site import fault_site
from tests.rigs.genfabric import two_tiers


@pytest.mark.fault("E60")
def test_one_timeline(stepper, write, tmp_path, start_slurm, fabricmap, caplog):
    caplog.set_level(logging.INFO, "fabricmap.records.events")
    slurm = start_slurm("n[1-8]")
    with fault_site(two_tiers(), stepper, write, tmp_path) as site:
        params = {
            "topologyConfigPath": str(slurm.topology_file),
            "reconfigure": True,
            "adopt": True,
        }
        site.config["targets"]["out"] = {"source": "ib", "engine": "slurm", "params": params}
        site.start()
        write("scan", "")
        site.steps.tick(60)
        site.steps.tick(60)
        site.refresh()
        site.fabric.named["spine1"].guid += 1
        site.counters.add("n2 mlx5_1", 500)
        site.refresh()
        site.refresh(4000)
        site.refresh()
        slurm.topology_file.write_text(slurm.topology_file.read_text().replace("n[1-4]", "n[1-3]"))
        site.refresh()
    logged = [record.getMessage() for record in caplog.records if record.name.endswith(".events")]

    config = ("-c", write("config.yaml", site.config))
    events = json.loads(fabricmap("history", "--json", *config).out)["events"][::-1]
    assert [event["kind"] for event in events] == [
        *("write", "outage", "recovered", "replaced", "fault"),
        *("outage", "repaired", "write"),
    ]
    messages = [event["message"] for event in events]
    assert messages[0].endswith(f"wrote {slurm.topology_file}; reconfigured Slurm")
    assert messages[3] == "switch spine1 was replaced: S-2c5eab0300000040 by S-2c5eab0300000041"
    assert messages[5].startswith("no discovery has run since")
    assert "in line with graph 1" in messages[-1] and f"wrote {slurm.topology_file}" in messages[-1]
    assert logged == messages

    assert "added 1 node (n4)" in messages[-1]

    _, headings, *lines = fabricmap("history", *config).out.splitlines()
    assert headings.split() == ["TIME", "EVENT", "WHAT", "HAPPENED"]
    assert len(lines) == 9 and "has 8 nodes" in lines[-1] and lines[0].endswith(messages[-1])
    assert len(fabricmap("history", "--graphs", *config).out.splitlines()) == 3


def test_the_quarantine_is_in_the_timeline(stepper, write, tmp_path, kube, fabricmap):
    for number in range(1, 9):
        kube.add_node(f"n{number}")
    with fault_site(two_tiers(), stepper, write, tmp_path) as site:
        params = {"quarantine": {"key": "example.com/cable-fault"}}
        site.config["targets"]["out"] = {"source": "ib", "engine": "k8s", "params": params}
        site.start()
        site.counters.add("n2 mlx5_1", 500)
        site.refresh()
        site.accept("n2")
        site.refresh()
    said = fabricmap("history", "-n4", "-c", write("config.yaml", site.config)).out.splitlines()
    assert [line.split()[1] for line in said[2:6]] == [
        "returned",
        "accepted",
        "quarantined",
        "fault",
    ]
    assert said[2].endswith("target out, n2: an operator accepted it")
