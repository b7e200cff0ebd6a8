import os
import threading
from itertools import islice

from edgemark.parallel import map_in_threads


def test_map_in_threads_is_concurrent_ordered_and_has_bounded_read_ahead(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    barrier, items = threading.Barrier(2, timeout=10), iter(range(1000))

    def wait_and_return(number):
        if number < 2:
            barrier.wait()
        return number

    assert list(islice(map_in_threads(wait_and_return, items), 30)) == list(range(30))
    assert next(items) < 50
