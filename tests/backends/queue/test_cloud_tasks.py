import time

import pytest

from fabricmap.backends.queue import Discover, Publish, decode_message
from fabricmap.backends.queue.cloud_tasks import CloudTasks, Route
from fabricmap.errors import Permanent
from tests.standins.gcp.cloud import signed_in
from tests.standins.gcp.errors import refuse

gcp = pytest.fixture(signed_in)
ROUTE = Route("projects/p/locations/l/queues/q", "https://discover.example")
MESSAGE = Discover(name="gpu", provider="gcp", due=15.0)


@pytest.fixture
def queue(gcp):
    gcp.queues[ROUTE.queue] = []
    return CloudTasks({"discover-gcp": ROUTE}, "invoker@example.com")


def test_a_task_carries_its_message_to_its_function_after_the_delay(gcp, queue):
    gcp.faults = [refuse(503, "Unavailable", retry_after=0)]
    before = time.time()
    queue.send(MESSAGE, 600)
    (task,) = gcp.queues[ROUTE.queue]
    assert before + 600 <= task.schedule_time.ToNanoseconds() / 1e9 <= time.time() + 600
    request = task.http_request
    assert decode_message(request.body) == MESSAGE
    assert request.url == request.oidc_token.audience == ROUTE.url
    assert request.oidc_token.service_account_email == "invoker@example.com"


@pytest.mark.parametrize("missing", ["cloudtasks.tasks.create", "iam.serviceAccounts.actAs"])
def test_a_denied_call_names_its_permission(gcp, queue, missing):
    gcp.allows = lambda account, permission, resource: permission != missing
    with pytest.raises(Permanent, match=missing):
        queue.send(MESSAGE, 0)


def test_a_message_for_no_function_is_refused(queue):
    with pytest.raises(Permanent, match="no function publish-k8s is deployed"):
        queue.send(Publish(name="labels", engine="k8s"), 0)
