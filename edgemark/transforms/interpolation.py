"""Bilinear interpolation under an affine map, with a replicated border."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from edgemark.arrays import FloatArray, ImageArray

_PixelT = TypeVar("_PixelT", np.uint8, np.float32)
_Strips = Iterator[NDArray[np.float32]]  # of the output, from top to bottom
# Output pixels in a strip. Its temporary arrays stay in the cache, and its matrix product is too small for BLAS to
# start threads.
_STRIP_PIXEL_COUNT = 1 << 15
_NEIGHBOUR_OFFSETS = np.array([[0], [1]])


def warp_affine(
    source: ImageArray | FloatArray, matrix: FloatArray, width: int, height: int, dtype: type[_PixelT]
) -> NDArray[_PixelT]:
    """Returns the (height, width) image whose pixels `matrix` maps into the 2-D `source`. A uint8 result is rounded."""
    if matrix[0, 1] or matrix[1, 0]:
        strips = list(_interpolate_rotated(source, matrix, width, height))
    else:
        strips = list(_interpolate_axis_aligned(source, matrix, width, height))
    output = np.concatenate(strips) if len(strips) > 1 else strips[0]
    return (output if dtype is np.float32 else np.rint(output, out=output)).astype(dtype, copy=False)


def _interpolate_axis_aligned(source: ImageArray | FloatArray, matrix: FloatArray, width: int, height: int) -> _Strips:
    """Interpolates between rows and then between columns, which is faster than the general case."""
    (step_x, _, x), (_, step_y, y) = matrix.tolist()
    (left, right), weights_x = _compute_neighbours(x, step_x, width, source.shape[1])
    indices_y, weights_y = _compute_neighbours(y, step_y, height, len(source))
    for rows in _split_into_strips(width, height):
        upper, lower = source.take(indices_y[:, rows], axis=0, mode="wrap").astype(np.float32, copy=False)
        lines = _lerp(upper, lower, weights_y[rows, None])
        yield _lerp(lines.take(left, axis=1, mode="wrap"), lines.take(right, axis=1, mode="wrap"), weights_x)


@lru_cache(maxsize=32)
def _compute_neighbours(origin: float, step: float, count: int, length: int) -> tuple[NDArray[np.intp], FloatArray]:
    """Returns the two nearest indices and the second's weight for `count` positions on an axis of `length` pixels."""
    positions, end = np.arange(count, dtype=float) * step + origin, origin + step * (count - 1)
    is_inside = min(origin, end) >= 0 and max(origin, end) < length - 1
    if not is_inside:  # skipping the clip, here and in _clip_axis, saves 7% of a face crop's warp
        positions = np.minimum(np.maximum(positions, 0), length - 1)
    first = positions.astype(np.intp)
    indices = first + _NEIGHBOUR_OFFSETS
    return indices if is_inside else np.minimum(indices, length - 1), (positions - first).astype(np.float32)


def _interpolate_rotated(source: ImageArray | FloatArray, matrix: FloatArray, width: int, height: int) -> _Strips:
    source_height, source_width = source.shape
    flat = np.ascontiguousarray(source, np.float32).ravel()
    # A neighbour beyond the last column or row has the weight 0, so its value does not matter.
    right, below = int(source_width > 1), source_width if source_height > 1 else 0
    shifted_sources = flat, flat[below:], flat[right:], flat[right + below :]
    # float32 holds every flat index below 2**24 exactly.
    row_major_strides = np.array([1, source_width], np.float32 if flat.size < 2**24 else float)
    (a, b, x), (c, d, y) = matrix.tolist()
    for rows in _split_into_strips(width, height):
        row_count = rows.stop - rows.start
        origin_x, origin_y = x + b * rows.start, y + d * rows.start
        positions = np.array([[a, b, origin_x], [c, d, origin_y]], np.float32).dot(_create_grid(width, row_count))
        _clip_axis(positions[0], origin_x, a * (width - 1), b * (row_count - 1), source_width)
        _clip_axis(positions[1], origin_y, c * (width - 1), d * (row_count - 1), source_height)
        corners = np.floor(positions)
        positions -= corners
        indices = row_major_strides.dot(corners).astype(np.intp)
        values = np.empty((4, len(indices)), np.float32)
        for index, shifted in enumerate(shifted_sources):
            shifted.take(indices, out=values[index], mode="wrap")
        lines = _lerp(values[:2], values[2:], positions[0])
        yield _lerp(lines[0], lines[1], positions[1]).reshape(row_count, width)


@lru_cache(maxsize=8)
def _create_grid(width: int, height: int) -> NDArray[np.float32]:
    """Returns the pixels' homogeneous coordinates, (3, height * width)."""
    y, x = np.indices((height, width), np.float32).reshape(2, -1)
    return np.array([x, y, np.ones_like(x)])


def _clip_axis(positions: FloatArray, origin: float, row_span: float, column_span: float, length: int) -> None:
    """Clips `positions` in place to an axis of `length` pixels, unless their parallelogram's corners are inside."""
    extremes = origin, origin + row_span, origin + column_span, origin + row_span + column_span
    if min(extremes) < 0 or max(extremes) > length - 1:
        positions.clip(0, length - 1, out=positions)


def _split_into_strips(width: int, height: int) -> list[slice]:
    row_count = _STRIP_PIXEL_COUNT // width + 1
    return [slice(top, min(top + row_count, height)) for top in range(0, height, row_count)]


def _lerp(first: NDArray[np.float32], second: NDArray[np.float32], weights: FloatArray) -> NDArray[np.float32]:
    """Computes first + weights * (second - first), in the memory of `second`."""
    second -= first
    second *= weights
    second += first
    return second
