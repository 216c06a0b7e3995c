"""A saved scan of 12 hosts with 4 rails each, which feeds one target with a quarantine."""

import json

from tests.rigs.genfabric import two_tiers

NODES = "n[1-12]"


class Site:
    def __init__(self, write, fabricmap, engine, params):
        self.fabric = two_tiers(units=3, rails=4)
        self.params = {**params, "quarantine": {"healthyFor": "0s"}}
        self.target = {"source": "ib", "engine": engine, "params": self.params}
        self._write, self._fabricmap = write, fabricmap

    def config(self):
        """Save the scan, and return the configuration."""
        scan = self._write("fabric.txt", self.fabric.capture())
        sources = {"ib": {"provider": "infiniband", "params": {"input": scan}}}
        return {"sources": sources, "targets": {"out": self.target}}

    def slow(self, *hosts, rate="1xSDR"):
        for host in hosts:
            self.fabric.slow(self.fabric.named[f"{host} mlx5_3"], rate=rate)

    def repair(self, *hosts):
        self.slow(*hosts, rate="4xHDR")

    def run(self, *args, status=0):
        """Run a verb, and return all that it printed."""
        done = self._fabricmap(*args, "-c", self._write("config.yaml", self.config()))
        assert done.status == status, done
        return done.out + done.err

    def quarantined(self):
        done = self._fabricmap("status", "--json", "-c", self._write("config.yaml", self.config()))
        return json.loads(done.out)["targets"][0]["quarantined"]


def reserved(slurm, name="fabricmap"):
    """Return the host list of a reservation, or "" if there is none of that name."""
    for line in slurm.run("scontrol", "--oneliner", "show", "reservation").splitlines():
        if line.startswith(f"ReservationName={name} "):
            return line.partition(" Nodes=")[2].split()[0]
    return ""


def add_pod(kube, name, node):
    """Ask the real scheduler to put a pod on one node."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    spec = {"containers": [{"name": "c", "image": "none"}], "affinity": {"nodeAffinity": required}}
    kube.call("POST", "/api/v1/namespaces/default/pods", {"metadata": {"name": name}, "spec": spec})


def pod(kube, name):
    return kube.call("GET", f"/api/v1/namespaces/default/pods/{name}")
