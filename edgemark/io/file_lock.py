"""An exclusive inter-process lock on a path. The operating system releases it when the process exits."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Locks `path`, or raises BlockingIOError. The lock is on a separate file, so `path` may be renamed."""
    with _lock_file(path.with_name(f".{path.name}.lock")):
        yield


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _lock_file(path: Path) -> Iterator[None]:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TEMPORARY)  # deleted when its last handle is closed
        try:
            try:
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            except PermissionError as error:
                raise BlockingIOError from error
            yield
        finally:
            os.close(descriptor)

else:
    import errno
    import fcntl

    _LOCKING_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # as on some network file systems

    @contextmanager
    def _lock_file(path: Path) -> Iterator[None]:
        while True:
            with path.open("ab") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError as error:
                    if error.errno not in _LOCKING_UNSUPPORTED:
                        raise
                try:
                    if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                        continue
                except FileNotFoundError:  # the previous holder deleted it after this process opened it
                    continue
                try:
                    yield
                finally:
                    with suppress(OSError):
                        path.unlink()
                return
