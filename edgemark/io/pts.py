"""Formatting iBUG's .pts files, which are 1-based."""

from edgemark.arrays import FloatArray


def format_pts(points: FloatArray) -> str:
    """Returns the text of the 1-based .pts file for 0-based `points`, (N, 2)."""
    rows = "".join(f"{x:.3f} {y:.3f}\n" for x, y in (points + 1).tolist())
    return f"version: 1\nn_points: {len(points)}\n{{\n{rows}}}\n"
