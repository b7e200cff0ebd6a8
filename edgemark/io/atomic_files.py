"""Atomic file replacement."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def write_atomically(path: Path, *, sync: bool = False) -> Iterator[BinaryIO]:
    """Yields a temporary file, which replaces `path` if the block succeeds and is deleted otherwise.

    With `sync`, the data is flushed to disk before the rename, so that a power failure cannot truncate `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".edgemark-{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        with suppress(OSError):  # `path` may be new, or on a file system without permissions
            temporary_path.chmod(path.stat().st_mode)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
