"""Prefetching batches in worker processes, so that a GPU does not wait for them."""

import itertools
import math
import mmap
import multiprocessing
import signal
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np

from edgemark.errors import EdgemarkError

Batch = Sequence[np.ndarray]


class _Channel(NamedTuple):
    """The link to one worker. It sends a batch's shapes over the pipe and its values in the buffer, unpickled."""

    connection: Connection  # the parent's end
    buffer: mmap.mmap


def prefetch_batches(
    create_batch: Callable[[int], Batch], *, start: int, stride: int, worker_count: int, buffer_size: int
) -> Iterator[Batch]:
    """Yields create_batch(start), create_batch(start + stride) and so on, as float32, from workers in round robin.

    Each worker has `buffer_size` bytes of shared memory. A batch is valid only until the next one is requested.
    """
    context = multiprocessing.get_context("fork")
    channels: list[_Channel] = []
    processes = []
    for worker_index in range(worker_count):
        parent_end, worker_end = context.Pipe()
        channels.append(_Channel(parent_end, mmap.mmap(-1, buffer_size)))
        batch_indices = itertools.count(start + worker_index * stride, worker_count * stride)
        arguments = (create_batch, batch_indices, worker_end, channels)
        processes.append(context.Process(target=_run_worker, args=arguments, daemon=True))
        # Python warns about forking a multi-threaded process, but a worker uses none of the parent's threads.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            processes[-1].start()
        worker_end.close()
    batches = _receive_batches(channels)
    for process in processes:
        weakref.finalize(batches, process.kill)
    return batches


def _receive_batches(channels: Sequence[_Channel]) -> Iterator[Batch]:
    for connection, buffer in itertools.cycle(channels):
        try:
            message = connection.recv()
        except (EOFError, ConnectionError):
            raise EdgemarkError(
                "a worker process that prefetches training data has died. Check that there is enough memory"
            ) from None
        if isinstance(message, Exception):
            raise message
        yield _map_arrays(buffer, message)
        with suppress(ConnectionError):  # the next recv from this worker reports it
            connection.send("consumed")


def _run_worker(
    create_batch: Callable[[int], Batch],
    batch_indices: Iterator[int],
    connection: Connection,
    channels: Sequence[_Channel],
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for channel in channels:
        channel.connection.close()  # inherited copies of the parent's ends would keep workers alive after its death
    buffer = channels[-1].buffer
    with suppress(EOFError, ConnectionError):
        try:
            batch = create_batch(next(batch_indices))
            for index in batch_indices:
                shapes = [values.shape for values in batch]
                for destination, values in zip(_map_arrays(buffer, shapes), batch, strict=True):
                    destination[...] = values
                connection.send(shapes)
                batch = create_batch(index)
                connection.recv()
        except Exception as error:
            connection.send(error)


def _map_arrays(buffer: mmap.mmap, shapes: Sequence[tuple[int, ...]]) -> Batch:
    """Returns consecutive float32 arrays of these shapes, whose memory is `buffer`."""
    ends = list(itertools.accumulate(map(math.prod, shapes)))
    arrays = np.split(np.frombuffer(buffer, np.float32, ends[-1]), ends[:-1])
    return [array.reshape(shape) for array, shape in zip(arrays, shapes, strict=True)]
