import threading

from fabricmap.backends.queue import Discover
from fabricmap.backends.queue.memory import MemoryQueue


def message(name, due=0):
    return Discover(name=name, provider="test", due=due)


def test_messages_come_by_time_and_equal_ones_once():
    queue = MemoryQueue()
    for name, delay in (("late", 0.05), ("soon", 0), ("soon", 0), ("never", 600)):
        queue.send(message(name), delay)
    for name in ("soon", "late"):
        with queue.receive() as received:
            assert received.name == name
    threading.Timer(0.05, queue.close).start()
    with queue.receive() as received:
        assert received is None


def test_a_busy_source_holds_up_no_other():
    queue = MemoryQueue()
    for each in (message("a", 1), message("a", 2), message("b")):
        queue.send(each, 0)
    with queue.receive() as first, queue.receive() as second:
        assert (first.name, second.name) == ("a", "b")
    with queue.receive() as third:
        assert third == message("a", 2)
