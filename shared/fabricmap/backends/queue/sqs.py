"""One SQS queue for each function."""

import math
from collections.abc import Mapping

from fabricmap.backends.aws import calling, client
from fabricmap.backends.queue import LONGEST_DELAY, Message
from fabricmap.errors import Permanent


class SqsQueue:
    def __init__(self, urls: Mapping[str, str]) -> None:
        """Take each queue's URL by its function's name, such as `discover-aws` or `publish-k8s`."""
        self._urls = urls
        self._sqs = client("sqs")

    def send(self, message: Message, delay: float) -> None:
        url = self._url_for(message)
        seconds = min(max(0, math.ceil(delay)), LONGEST_DELAY)
        with calling("sqs:SendMessage", url):
            self._sqs.send_message(QueueUrl=url, MessageBody=message.encode(), DelaySeconds=seconds)

    def bring_back(self, message: Message, receipt: str, delay: float) -> None:
        """Make a received message visible again after `delay`, not the queue's long timeout."""
        url = self._url_for(message)
        with calling("sqs:ChangeMessageVisibility", url):
            self._sqs.change_message_visibility(
                QueueUrl=url, ReceiptHandle=receipt, VisibilityTimeout=math.ceil(delay)
            )

    def _url_for(self, message: Message) -> str:
        if message.function not in self._urls:
            raise Permanent(f"no function {message.function} is deployed")
        return self._urls[message.function]
