"""The preprocessing of the model zoo's nets, in NumPy alone. `make export` copies this file into the zoo.

An image is an upright uint8 array: RGB, (H, W, 3), or grey, (H, W). Coordinates are (x, y), and (0, 0) is the centre of
the top left pixel. A matrix is a 3x3 affine map from a crop's pixels to the image's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Roi(NamedTuple):
    """A square region of interest, rotated clockwise about its centre by `angle` radians."""

    x: float
    y: float
    side: float
    angle: float = 0.0


def create_roi(box: Sequence[float]) -> Roi:
    """Returns the upright ROI with the centre and area of `box`: x1, y1, x2, y2 around the landmarks."""
    x1, y1, x2, y2 = box
    if not (x1 < x2 and y1 < y2):
        raise ValueError(f"box must be x1, y1, x2, y2 with x1 < x2 and y1 < y2, not {box}")
    return Roi((x1 + x2) / 2, (y1 + y2) / 2, np.sqrt((x2 - x1) * (y2 - y1)))


def create_rotation_matrix(angle: float) -> np.ndarray:
    """Returns the 2x2 clockwise rotation by `angle` radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def get_crop_matrix(roi: Roi, *, margin: float, size: int, flip: bool = False) -> np.ndarray:
    """Returns the matrix of a crop of `size` x `size` pixels that covers `margin` times the side of `roi`."""
    matrix = np.eye(3)
    matrix[:2, :2] = create_rotation_matrix(roi.angle) * (-1 if flip else 1, 1) * margin * roi.side / size
    matrix[:2, 2] = (roi.x, roi.y) - matrix[:2, :2].sum(axis=1) * (size - 1) / 2
    return matrix


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Applies `matrix` to `points`, (..., 2)."""
    return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])


def warp_bilinear(source: np.ndarray, matrix: np.ndarray, width: int, height: int) -> np.ndarray:
    """Returns the (height, width) array whose pixels `matrix` maps into the 2-D `source`, with a replicated border."""
    last_index = np.array(source.shape[::-1]) - 1
    positions = transform_points(matrix, np.dstack(np.meshgrid(range(width), range(height)))).clip(0, last_index)
    lower = positions.astype(int)
    upper = np.minimum(lower + 1, last_index)
    (left, top), (right, bottom), (dx, dy) = (np.moveaxis(pairs, 2, 0) for pairs in (lower, upper, positions - lower))
    top_row, bottom_row = (source[row, left] * (1 - dx) + source[row, right] * dx for row in (top, bottom))
    return np.asarray(top_row * (1 - dy) + bottom_row * dy)


def extract_crop(image: np.ndarray, matrix: np.ndarray, width: int, height: int) -> np.ndarray:
    """Returns a grey crop, (height, width), from 0 to 255. A large region is block-averaged first, against aliasing."""
    if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)):
        raise ValueError(f"image must be uint8 of shape (H, W) or (H, W, 3), not {image.dtype} of shape {image.shape}")
    grey = image @ np.array([34, 67, 13]) / 114 if image.ndim == 3 else image
    step = np.sqrt(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]))
    factor = 2 ** int(np.log2(np.clip(step / 0.75, 1, min(grey.shape))))
    row_count, column_count = grey.shape[0] // factor, grey.shape[1] // factor
    blocks = grey[: row_count * factor, : column_count * factor].reshape(row_count, factor, column_count, factor)
    level = np.floor(blocks.mean(axis=(1, 3)) + 0.5)
    return warp_bilinear(level, np.linalg.inv(get_scale_matrix(factor)) @ matrix, width, height)


def get_scale_matrix(step: float) -> np.ndarray:
    """Returns the matrix of the whole image at `step` image pixels per crop pixel."""
    return np.array([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2], [0, 0, 1]])


def extract_input(image: np.ndarray, matrix: np.ndarray, size: int, *, contrast: float | None = None) -> np.ndarray:
    """Returns the zero-mean crop, (1, 1, size, size), divided by `contrast` or by its standard deviation plus 8."""
    crop = extract_crop(image, matrix, size, size)
    return np.asarray((crop - crop.mean()) / (contrast or crop.std() + 8), np.float32)[None, None]


def merge_contour_maps(
    crop_map: np.ndarray, window_maps: Sequence[np.ndarray], local_windows: Sequence[np.ndarray]
) -> np.ndarray:
    """Returns the weighted mean of the CDN's maps of a crop and of its local windows, each (size, size).

    Each of `local_windows` is a 3x3 map from a window's pixels to the crop's. The weight of `crop_map` is 1. That of a
    window's map rises from 0 at its border to 1 at 15% of its side.
    """
    size = len(crop_map)
    ramp = np.minimum(np.minimum(np.arange(size), np.arange(size)[::-1]) / (0.15 * size), 1)
    weights = np.outer(ramp, ramp)
    weighted_sum, weight_sum = crop_map.astype(float), np.ones((size, size))
    for window_map, local_window in zip(window_maps, local_windows, strict=True):
        weighted_sum += warp_bilinear(weights * window_map, np.linalg.inv(local_window), size, size)
        weight_sum += warp_bilinear(weights, np.linalg.inv(local_window), size, size)
    return np.asarray(weighted_sum / weight_sum)
