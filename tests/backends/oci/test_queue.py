"""The waiter, on a clock of the test's own, with workers behind the stand-in's invoke call."""

import json

import pytest

from fabricmap.backends.oci.functions import Function
from fabricmap.backends.oci.identity import default_identity
from fabricmap.backends.queue import Discover, Publish, decode_message
from fabricmap.backends.queue.oci import DIRECTORY, WAITER_SECONDS, Delivery, Waiter, WaiterQueue
from fabricmap.backends.store import open_store
from fabricmap.errors import Permanent
from tests.standins.oci import ocid
from tests.standins.oci.iam import Fault

START = 1_800_000_000
LOOK = Discover(name="gpu", provider="oci", due=START + 90)


class World:
    def __init__(self, cloud):
        self.cloud = cloud
        self.now = START
        self.answers = []  # the worker's next ones; it raises any exception among them
        self.handled = []  # (seconds since the start, message)
        self.while_asleep = []
        self.sent = []
        worker = cloud.add_function(ocid("fnfunc", "worker"), self._work)
        directory = {"discover-oci": worker, "publish-k8s": worker}
        cloud.storage.put("state", DIRECTORY, json.dumps(directory).encode())
        waiter = cloud.add_function(ocid("fnfunc", "wait"), lambda *call: self.sent.append(call))
        identity = default_identity()
        self.queue = WaiterQueue(Function(waiter, identity), lambda: self.now)
        store = open_store("oci://state@testspace")
        self.waiter = Waiter(store, identity, lambda: self.now, self._sleep)

    def send(self, message, delay):
        self.queue.send(message, delay)
        self.cloud.detached.pop().join()
        body, detached = self.sent.pop()
        assert detached
        return Delivery.model_validate_json(body)

    def _sleep(self, seconds):
        while self.while_asleep:
            self.while_asleep.pop()()
        self.now += seconds

    def _work(self, body, detached):
        self.handled.append((self.now - START, decode_message(body)))
        answer = self.answers.pop(0) if self.answers else b"{}"
        if isinstance(answer, Exception):
            raise answer
        return answer() if callable(answer) else answer


@pytest.fixture
def world(cloud):
    return World(cloud)


def test_a_message_comes_at_its_time_however_late_the_waiter_starts(world):
    delivery = world.send(LOOK, 92)
    world.now += 40
    world.waiter.serve(delivery)
    assert world.handled == [(92, LOOK)]
    assert list(world.cloud.storage.buckets["state"]) == [DIRECTORY]


def test_one_waiter_serves_a_slot(world):
    first, second = world.send(LOOK, 92), world.send(LOOK, 92)
    world.while_asleep = [lambda: world.waiter.serve(second)]
    world.waiter.serve(first)
    assert world.handled == [(92, LOOK)]


@pytest.mark.parametrize("other", [{"name": "cpu"}, {"due": START + 105}])
def test_other_slots_and_sources_have_their_own(world, other):
    first, second = world.send(LOOK, 92), world.send(LOOK.model_copy(update=other), 92)
    world.while_asleep = [lambda: world.waiter.serve(second)]
    world.waiter.serve(first)
    assert len(world.handled) == 2


def test_a_waiter_that_died_does_not_hold_back_what_is_due(world):
    delivery = world.send(LOOK, 92)
    world.while_asleep = [lambda: 1 / 0]
    with pytest.raises(ZeroDivisionError):
        world.waiter.serve(delivery)
    world.now += 100
    world.waiter.serve(delivery)
    assert world.handled == [(100, LOOK)]


def test_a_claim_that_loses_to_its_own_first_try_still_delivers(world):
    world.cloud.faults["put_object"] = [lambda write: write() and ("", 500)]
    world.waiter.serve(world.send(LOOK, 92))
    assert world.handled == [(92, LOOK)]


def test_a_claim_that_cannot_be_written_still_delivers(world):
    world.cloud.faults["put_object"] = [Fault(404, "BucketNotFound")]
    world.waiter.serve(world.send(LOOK, 92))
    assert world.handled == [(92, LOOK)]


def test_no_publication_is_skipped(world):
    publish = Publish(name="labels", engine="k8s")
    first, second = world.send(publish, 5), world.send(publish, 5)
    world.while_asleep = [lambda: world.waiter.serve(second)]
    world.waiter.serve(first)
    assert len(world.handled) == 2


def test_a_message_comes_back_after_a_busy_lease_a_crash_or_a_denial(world):
    delivery = world.send(LOOK, 0)
    world.answers = [b'{"retryAfter": 15}', MemoryError(), b"not ours"]
    world.cloud.faults["invoke_function"] = [Fault(404, "NotAuthorizedOrNotFound")]
    world.waiter.serve(delivery)
    assert [time for time, _ in world.handled] == [20, 35, 55, 75]


def test_retries_outlast_two_leases_and_then_end_within_the_bound(world):
    def slow():
        world.now += 299
        return b'{"retryAfter": 15}'

    world.answers = [slow] * 10
    with pytest.raises(Permanent, match='gave up on discover-oci.*"name":"gpu"'):
        world.waiter.serve(world.send(LOOK, 10**6))
    times = [time for time, _ in world.handled]
    assert times[0] == 900 and times[-1] - times[0] > 600
    assert world.now - START <= WAITER_SECONDS


def test_a_send_that_starts_no_waiter_raises(world):
    world.cloud.statements = []
    with pytest.raises(Permanent, match="use fn-invocation"):
        world.queue.send(LOOK, 0)


@pytest.mark.fault("E47")
def test_it_leaves_to_the_next_tick_what_that_redoes(world):
    world.answers = [lambda: b'{"retryAfter": 300, "isRedone": true}'] * 10
    world.waiter.serve(world.send(LOOK, 0))
    assert len(world.handled) == 4
