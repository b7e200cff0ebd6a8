"""A parallel map over processes, for work that holds the GIL."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from typing import Any

import cv2
from threadpoolctl import threadpool_limits

from edgemark.errors import EdgemarkError
from edgemark.parallel import ItemT, ResultT, get_cpu_count, map_in_order

_get_function: Callable[[], Callable[[Any], Any]]  # set in each worker process


def map_in_processes(
    create_function: Callable[[], Callable[[ItemT], ResultT]], items: Iterable[ItemT]
) -> Iterator[ResultT]:
    """Applies a function to `items` in one process per CPU, and yields the results in order.

    Each worker calls `create_function` once to get that function. It must be picklable: the workers come from a fork
    server, because a fork of this process could not use the GPU.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([name for name in list(sys.modules) if name.startswith("data_prep.")])
    pool = ProcessPoolExecutor(get_cpu_count(), context, _initialise_worker, (create_function,))
    try:
        yield from map_in_order(pool, get_cpu_count(), _process_item, items)
    except BrokenExecutor:
        raise EdgemarkError(
            "a worker process that builds training data has died. Check that there is enough memory"
        ) from None


def _initialise_worker(create_function: Callable[[], Callable[[Any], Any]]) -> None:
    global _get_function
    _get_function = cache(create_function)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    cv2.setNumThreads(1)
    threadpool_limits(1)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _process_item(item: Any) -> Any:
    return _get_function()(item)
