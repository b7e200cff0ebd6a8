"""Parallel maps. Results are yielded in order, and only a few are computed ahead, so memory use is bounded."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
_PENDING_ITEMS_PER_WORKER = 4


def get_cpu_count() -> int:
    """Returns the number of CPUs in this process's affinity mask on Linux, and in the machine elsewhere."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_video_inference_thread_count() -> int:
    """Returns the nets' thread count while a video is decoded. With all CPUs, they and the decoder would contend."""
    return max(get_cpu_count() // 2, 1)


def map_in_threads(
    function: Callable[[ItemT], ResultT], items: Iterable[ItemT], thread_count: int | None = None
) -> Iterator[ResultT]:
    """Maps a `function` that releases the GIL, as decoding and ONNX Runtime do, by default in one thread per CPU."""
    thread_count = thread_count or get_cpu_count()
    return map_in_order(ThreadPoolExecutor(thread_count), thread_count, function, items)


def map_in_order(
    pool: Executor, worker_count: int, function: Callable[[ItemT], ResultT], items: Iterable[ItemT]
) -> Iterator[ResultT]:
    """Maps `function` over `items` in `pool`, and shuts the pool down when the iterator ends or is closed."""
    pending: deque[Future[ResultT]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _PENDING_ITEMS_PER_WORKER * worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
