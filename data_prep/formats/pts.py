"""iBUG's .pts files, whose coordinates are 1-based."""

import re
from pathlib import Path

import numpy as np

from data_prep.formats.text import read_lines
from edgemark.arrays import FloatArray
from edgemark.errors import EdgemarkError
from edgemark.io.pts import format_pts
from edgemark.markups.markup import Markup


def read_pts(path: Path) -> FloatArray:
    """Returns the file's points, 0-based, as (K, 2)."""
    lines = read_lines(path)
    texts = [line.text for line in lines]
    if "{" not in texts or "}" not in texts:
        raise EdgemarkError(f"{path}: expected the points between a line with {{ and a line with }}")
    start, end = texts.index("{"), texts.index("}")
    declaration = re.search(r"^n_points\s*:\s*(\d+)$", "\n".join(texts[:start]), re.MULTILINE | re.IGNORECASE)
    if not declaration:
        raise EdgemarkError(f"{path}: expected a line such as 'n_points: 68' before the points")
    if lines[end + 1 :]:
        raise lines[end + 1].make_error("expected nothing after the closing }")
    points = [line.parse_numbers(2) for line in lines[start + 1 : end]]
    if len(points) != int(declaration[1]):
        raise EdgemarkError(f"{path}: n_points is {declaration[1]}, but the file has {len(points)} points")
    zero_based: FloatArray = np.array(points).reshape(-1, 2) - 1
    return zero_based


def read_points(path: Path, markup: Markup) -> FloatArray:
    """Returns the file's points as `read_pts` does, after checking their number against `markup`."""
    if len(points := read_pts(path)) != markup.point_count:
        raise EdgemarkError(f"{path}: expected {markup.point_count} points, found {len(points)}")
    return points


def write_pts(path: Path, points: FloatArray) -> None:
    """Writes 0-based points, (K, 2), as a .pts file."""
    path.write_text(format_pts(points))
