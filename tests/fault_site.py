"""A generated fabric with its counters and a webhook, refreshed by the real pipeline."""

import os
from contextlib import contextmanager

from werkzeug import Request, Response

from tests.rigs.error_reports import ErrorCounters
from tests.standins.server import serving


class FaultSite:
    def __init__(self, fabric, stepper, write, folder, webhook):
        self.fabric, self.counters, self.told = fabric, ErrorCounters(fabric), []
        self._stepper, self._write, self.steps = stepper, write, None
        self.params = {"input": f"{folder}/scan", "counters": {"input": f"{folder}/errors"}}
        output = {"topologyConfigPath": f"{folder}/out.json"}
        self.config = {
            "sources": {"ib": {"provider": "infiniband", "params": self.params}},
            "targets": {"out": {"source": "ib", "engine": "graph", "params": output}},
            "notify": {"url": webhook},
            "allow": {"overrides": True},
            "auth": "none",
        }

    def start(self):
        """Start the pipeline, or start it again with a changed `config`."""
        self.save()
        before, self.steps = self.steps, self._stepper(self.config)
        self.steps.now = before.now if before else self.steps.now
        return self.refresh()

    def save(self, unanswered=(), counters=True):
        files = {"scan": self.fabric.capture()}
        files |= {"errors": self.counters.report(unanswered)} if counters else {}
        for name, text in files.items():
            path = self._write(name, text)
            if self.steps:
                os.utime(path, (self.steps.now, self.steps.now))

    def refresh(self, after=300, **saving):
        """Let time pass, save the fabric as it is now, and return the open faults' keys."""
        self.steps.advance(after)
        self.save(**saving)
        self.steps.tick()
        assert self.head.failure is None
        return [fault.key for fault in self.head.faults]

    @property
    def head(self):
        return self.steps.records.head("ib")

    def news(self):
        """Return what the notices about cables have said since the last call, by outcome."""
        told, self.told[:] = [notice for notice in self.told if notice["event"] == "cables"], []
        return {
            what: faults
            for what in ("new", "repaired", "retired", "accepted")
            if (faults := [words.partition(":")[0] for notice in told for words in notice[what]])
        }

    def accept(self, name):
        return self.steps.client.post("/v1/acceptances", json={"name": name})

    def adapters(self, host):
        return [name for name in self.fabric.named if name.startswith(f"{host} ")]

    def power_off(self, host):
        """Take a host's links down, and return a function that brings them back."""
        links = {}
        for adapter in map(self.fabric.named.get, self.adapters(host)):
            if adapter.links:
                links[adapter] = adapter.links[1]
                self.fabric.cut(adapter)

        def power_on():
            for adapter, (switch, port) in links.items():
                adapter.links[1], switch.links[port] = (switch, port), (adapter, 1)

        return power_on


@contextmanager
def fault_site(fabric, stepper, write, folder):
    @Request.application
    def hook(request):
        site.told.append(request.json)
        return Response()

    with serving(hook) as url:
        site = FaultSite(fabric, stepper, write, folder, url)
        yield site
