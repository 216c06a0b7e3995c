"""Stands in for the kubelets: runs a release's bound pods as processes, and reports on them."""

import os
import subprocess
import threading
from contextlib import contextmanager, suppress

from tests.rigs import wait_for


class Kubelet:
    """A pod with another image than fabricmap's is only reported as running."""

    def __init__(self, release, env):
        self.release, self.env = release, env
        self.logs = {}  # of the containers that have ended, by the pod's name
        self.servers = {}  # the running `serve` processes, by the pod's name
        self.stopping = threading.Event()
        self._deleted, self._threads = {}, []

    def run(self):
        while not self.stopping.wait(0.2):
            for pod in self.release.get("pods", "")["items"]:
                uid = pod["metadata"]["uid"]
                if pod["spec"].get("nodeName") and uid not in self._deleted:
                    self._deleted[uid] = threading.Event()
                    self._threads.append(threading.Thread(target=self._run_pod, args=[pod]))
                    self._threads[-1].start()
                if pod["metadata"].get("deletionTimestamp") and uid in self._deleted:
                    self._deleted[uid].set()
        for deleted in self._deleted.values():
            deleted.set()
        for thread in self._threads:
            thread.join()

    def _run_pod(self, pod):
        name, deleted = pod["metadata"]["name"], self._deleted[pod["metadata"]["uid"]]
        (container,) = pod["spec"]["containers"]
        verb = container["args"][0] if container["image"].startswith("fabricmap:") else None
        if not all(self._succeeds(pod, init) for init in pod["spec"].get("initContainers", ())):
            self._report(name, "Pending")
        elif verb == "serve":
            self._serve(pod, deleted)
        elif verb == "check":
            self._report(name, "Succeeded" if self._succeeds(pod, container) else "Failed")
        else:
            self._report(name, "Running", ready=True)
        deleted.wait()
        with suppress(AssertionError):  # it is gone already
            self.release.kube.call(
                "DELETE", f"{self.release.path('pods', name)}?gracePeriodSeconds=0"
            )

    def _serve(self, pod, deleted):
        name = pod["metadata"]["name"]
        try:
            with self.release.runner(self.env, pod) as server:
                self.servers[name] = server
                self._report(name, "Running", ready=True)
                deleted.wait()
                del self.servers[name]
                server.process.terminate()
                server.process.wait()
        except AssertionError as error:  # it exited at its start
            self.logs[name] = str(error)
            self._report(name, "Running")

    def _succeeds(self, pod, container):
        args, env = self.release.process_of(pod, container=container)
        done = subprocess.run(
            ["fabricmap", *args], env=os.environ | env, capture_output=True, text=True
        )
        self.logs[pod["metadata"]["name"]] = done.stdout + done.stderr
        return done.returncode == 0

    def _report(self, name, phase, *, ready=False):
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
        with suppress(AssertionError):
            path = f"{self.release.path('pods', name)}/status"
            self.release.kube.call("PATCH", path, {"status": status})

    def wait_for_replicas(self, count):
        """Returns the names of the runner's pods, once exactly so many serve."""
        wait_for(lambda: len(self.servers) == count, f"{count} replicas ({self.logs})")
        return set(self.servers)


@contextmanager
def running_pods(release, env=None):
    kubelet = Kubelet(release, env)
    thread = threading.Thread(target=kubelet.run)
    thread.start()
    try:
        yield kubelet
    finally:
        kubelet.stopping.set()
        thread.join()
