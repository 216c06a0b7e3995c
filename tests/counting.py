"""Counts a Stepper's store calls as a bucket would bill them, and makes a store old."""

from collections import Counter
from contextlib import contextmanager
from copy import copy
from unittest import mock

_KINDS = {"get": "reads", "list": "lists", "folders": "lists"}


@contextmanager
def counting(steps):
    """A listing takes a call for each 1,000 names."""
    calls, store = Counter(), steps.dispatcher.store
    plain = copy(store)  # a folder reads a file before it replaces it, which a bucket does not

    def counted(name):
        def call(*args):
            result = getattr(plain, name)(*args)
            kind = _KINDS.get(name, "writes")
            calls[kind] += 1 + (len(result) // 1000 if kind == "lists" else 0)
            return result

        return call

    methods = {name: counted(name) for name in (*_KINDS, "create", "replace", "delete")}
    with mock.patch.multiple(store, **methods):
        yield calls


def _put(steps, key, data):
    """Without the store's own syncing, which would take minutes."""
    file = steps.folder / key
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)


def aged_requests(steps, count):
    """Copies of one finished request and its target."""
    accepted = steps.generate({"engine": {"name": "graph"}})
    steps.advance()
    store = steps.dispatcher.store
    keys = [key for key in store.list("v1/") if accepted.text in key or "/text-" in key]
    for key, data in {key: store.get(key).data for key in keys}.items():
        name = key.split("/")[2]
        for number in range(count):
            _put(steps, key.replace(name[-32:], f"{number:032x}"), data)


def aged_targets(steps, count):
    for each in steps.records.publications():
        data = steps.dispatcher.store.get(each.key).data
        for number in range(2, count + 1):
            _put(steps, each.key.replace(f"/{each.number:010}.", f"/{number:010}."), data)
