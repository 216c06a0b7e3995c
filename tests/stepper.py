"""The real pipeline on a folder store, with a clock and a queue that the test moves."""

import heapq
import itertools

from fabricmap.api import create_app
from fabricmap.backends.store import open_store
from fabricmap.config import load_config
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import Transient


class Stepper:
    def __init__(self, config_file, store, *, token=None, is_open=True, **options):
        self.now, self.sent = 1_800_000_000.0, []
        self._waiting, self._order = [], itertools.count()
        self.folder = store
        config = load_config(config_file)
        if is_open and not token:  # most tests are not about who may call
            config = config.model_copy(update={"auth": "none"})
        self.dispatcher = Dispatcher(
            config, open_store(str(store)), lambda: self.now, queue=self, **options
        )
        self.records = self.dispatcher.records
        self.client = create_app(self.dispatcher, token).test_client()

    def send(self, message, delay):
        self.sent.append(message)
        heapq.heappush(self._waiting, (self.now + delay, next(self._order), message))

    def advance(self, seconds=20):
        end = self.now + seconds
        while self._waiting and self._waiting[0][0] <= end:
            moment, _, message = heapq.heappop(self._waiting)
            self.now = max(self.now, moment)
            try:
                self.dispatcher.handle(message)
            except Transient:
                self.send(message, self.dispatcher.retry_delay)
        self.now = end

    def tick(self, seconds=20):
        self.dispatcher.on_schedule()
        self.advance(seconds)

    def generate(self, request=None, query=""):
        return self.client.post(f"/v1/generate{query}", json=request)

    def result(self, accepted):
        assert accepted.status_code == 202, accepted.text
        return self.client.get("/v1/topology", query_string={"uid": accepted.text})

    def run(self, request=None, query=""):
        accepted = self.generate(request, query)
        self.advance()
        return self.result(accepted)
