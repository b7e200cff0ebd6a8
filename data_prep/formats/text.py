"""Reading label files as text, with errors that name the file and the line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgemark.errors import EdgemarkError


@dataclass(frozen=True)
class Line:
    """One line of a text file, with its 1-based number."""

    path: Path
    number: int
    text: str

    def make_error(self, message: str) -> EdgemarkError:
        """Returns an error that adds the path, the line number and the start of the text to `message`."""
        return EdgemarkError(f"{self.path}, line {self.number}: {message}, found {self.text[:60]!r}")

    def parse_numbers(self, count: int, fields: Sequence[str] | None = None) -> list[float]:
        """Parses exactly `count` finite numbers from `fields`, by default the whitespace-separated text."""
        try:
            values = [float(field) for field in (self.text.split() if fields is None else fields)]
        except ValueError:
            values = []
        if len(values) != count or not all(map(math.isfinite, values)):
            raise self.make_error(f"expected {count} numbers")
        return values


def read_text(path: Path) -> str:
    """Reads a UTF-8 file, which may have a byte-order mark. Any failure is an EdgemarkError."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise EdgemarkError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise EdgemarkError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_lines(path: Path) -> list[Line]:
    """Returns the non-blank lines, stripped of surrounding whitespace."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [Line(path, number, line.strip()) for number, line in lines if line.strip()]
