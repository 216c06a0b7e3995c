import pytest

from fabricmap.backends.queue import Publish, decode_message
from fabricmap.backends.queue.sqs import SqsQueue
from fabricmap.errors import Permanent

pytest_plugins = ["tests.standins.aws.fixtures"]

MESSAGE = Publish(name="labels", engine="k8s")


@pytest.fixture
def url(aws):
    return aws.client("sqs").create_queue(QueueName="publish")["QueueUrl"]


def test_a_message_goes_to_its_functions_queue_and_is_never_early(aws, url):
    queue = SqsQueue({"publish-k8s": url, "discover-k8s": "elsewhere"})
    for delay in (-1, 600.1, 5000):
        queue.send(MESSAGE, delay)
    assert [call.params["DelaySeconds"] for call in aws.made("sqs:SendMessage")] == [0, 601, 900]
    (due,) = aws.client("sqs").receive_message(QueueUrl=url, MaxNumberOfMessages=9)["Messages"]
    assert decode_message(due["Body"]) == MESSAGE


def test_a_missing_function_or_permission_is_named(aws, url):
    with pytest.raises(Permanent, match="no function publish-k8s"):
        SqsQueue({}).send(MESSAGE, 0)
    aws.policies["test"] = {"Statement": []}
    with pytest.raises(Permanent, match="permission sqs:SendMessage"):
        SqsQueue({"publish-k8s": url}).send(MESSAGE, 0)
