"""Access to FFmpeg's log, which is the only report of some damage."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import av.logging

LogEntries = list[tuple[int, str, str]]  # level, component, message
_lock, _saved_settings = threading.Lock(), list[tuple[int | None, bool]]()


@contextmanager
def capture_log(level: int) -> Iterator[LogEntries]:
    """Collects this thread's entries up to `level`. The settings are process-wide, so the last thread restores them."""
    with _lock:
        previous_level = av.logging.get_level()
        _saved_settings.append((previous_level, av.logging.get_skip_repeated()))
        av.logging.set_level(max(previous_level or 0, level))
        av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as entries:
            yield entries
    finally:
        with _lock:
            previous_level, skip_repeated = _saved_settings.pop()
            if not _saved_settings:
                av.logging.set_level(previous_level)
                av.logging.set_skip_repeated(skip_repeated)
