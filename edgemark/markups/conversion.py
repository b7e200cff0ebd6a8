"""Converts points between markups. A point that has no counterpart is NaN."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from edgemark.arrays import FloatArray
from edgemark.markups.builtin import IBUG68, MARKUPS, MENPO39
from edgemark.markups.markup import FractionalIndex, Markup

_EAR, _CHIN, _NOSE_TIP, _BRIDGE = 0, 9, 19, 16  # in menpo39
# For a nose that points to the image's left: each ibug68 index that menpo39 covers, and its fractional index there.
_IBUG68_IN_MENPO39: dict[int, float] = {
    **dict(zip(range(16, 7, -1), np.linspace(_EAR, _CHIN, 9).tolist(), strict=True)),
    **dict(zip(range(26, 21, -1), np.linspace(12, 15, 5).tolist(), strict=True)),
    **{
        ibug68_index: index
        for index, ibug68_index in enumerate(MENPO39.ibug68_indices)
        if index >= _BRIDGE and isinstance(ibug68_index, int)
    },
}


def _create_interpolation_matrix(indices: Sequence[FractionalIndex], point_count: int) -> FloatArray:
    """Returns the matrix that maps `point_count` points to those at `indices`."""
    weights = np.zeros((len(indices), point_count))
    for row, index in zip(weights, indices, strict=True):
        if isinstance(index, Sequence):
            row[index] = 1 / len(index)
        else:
            row[math.ceil(index)] = index % 1
            row[math.floor(index)] = 1 - index % 1
    return weights


@cache
def get_matrix_from_ibug68(markup_name: str) -> FloatArray:
    """Returns the (K, 68) matrix that maps ibug68 points to those of a built-in markup."""
    return _create_interpolation_matrix(MARKUPS[markup_name].ibug68_indices, IBUG68.point_count)


def interpolate_points(indices: Sequence[FractionalIndex], points: FloatArray) -> FloatArray:
    """Returns the points at fractional `indices`. One that depends on a NaN point is NaN."""
    weights = _create_interpolation_matrix(indices, len(points))
    return np.where(weights @ np.isnan(points), np.nan, weights @ np.nan_to_num(points))


def convert_to_ibug68(points: FloatArray, markup: Markup) -> FloatArray:
    """Converts menpo39 `points` to the near half of ibug68. The points of any other markup are returned unchanged."""
    if markup.name != MENPO39.name:
        return points
    converted = np.full((IBUG68.point_count, 2), np.nan)
    converted[list(_IBUG68_IN_MENPO39)] = interpolate_points(list(_IBUG68_IN_MENPO39.values()), points)
    (chin_x, chin_y), (nose_x, nose_y) = points[[_CHIN, _NOSE_TIP]] - points[_EAR]
    return converted if chin_x * nose_y > chin_y * nose_x else converted[list(IBUG68.flip_indices)]
