"""Durable, atomic writes."""

import json
from pathlib import Path

from edgemark.io.atomic_files import write_atomically


def write_file(path: Path, content: bytes) -> None:
    """Replaces `path` atomically: a reader finds the old content or the new, even after a crash."""
    with write_atomically(path, sync=True) as file:
        file.write(content)


def write_json(path: Path, value: object) -> None:
    """Writes `value` as indented JSON. NaN and infinity raise ValueError."""
    write_file(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())
