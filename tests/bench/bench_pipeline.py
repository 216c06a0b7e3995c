"""Bursts and trickles on the pipeline's own clock, and concurrent clients on a real `serve`."""

import time
from concurrent.futures import ThreadPoolExecutor

import urllib3
import yaml

from tests.bench.harness import Figure
from tests.samples import large_model, one_target
from tests.serving import running_serve
from tests.stepper import Stepper

CLIENTS, SECONDS = 16, 10


def figures(folder):
    (folder / "model.yaml").write_text(large_model(1000))
    config = one_target(f"{folder}/model.yaml", "graph", {"topologyConfigPath": f"{folder}/out"})
    file = folder / "config.yaml"
    file.write_text(yaml.safe_dump(config))

    steps = Stepper(str(file), folder / "burst")
    steps.advance(10)  # the worst case: across two slots
    for _ in range(1000):
        steps.dispatcher.on_event()
        steps.advance(0.01)
    steps.advance(900)
    discoveries = sum(message.step == "discover" for message in steps.sent)
    yield Figure("1,000 events in 10 s, follow-ups included", discoveries, "discoveries", 12)

    steps, ages = Stepper(str(file), folder / "trickle"), []
    for _ in range(300):
        steps.generate()
        steps.advance(1)
        ages.append(steps.dispatcher.statuses()[0].age)
    yield Figure("a request every second for 5 minutes, greatest age", max(ages[17:]), "s", 17)

    config |= {"http": {"port": 0}, "requestAggregationDelay": "1s", "store": f"{folder}/load"}
    file.write_text(yaml.safe_dump(config))
    with running_serve("-c", file) as server, ThreadPoolExecutor(CLIENTS) as pool:
        end = time.monotonic() + SECONDS
        statuses = [s for each in pool.map(_client, [(server.url, end)] * CLIENTS) for s in each]
    yield Figure(f"{CLIENTS} clients for {SECONDS} s", len(statuses) / SECONDS, "answers a second")
    yield Figure("of which 5xx", sum(status >= 500 for status in statuses), "answers", 0)


def _client(job):
    (url, end), http, statuses = job, urllib3.PoolManager(retries=False), []
    while time.monotonic() < end:
        accepted = http.request("POST", f"{url}/v1/generate")
        paths = (f"/v1/topology?uid={accepted.data.decode()}", "/v1/status", "/metrics")
        statuses += [accepted.status, *(http.request("GET", url + path).status for path in paths)]
    return statuses
