"""Axis-aligned boxes, as x1, y1, x2, y2 in the last axis."""

import numpy as np

from edgemark.arrays import FloatArray


def get_bounding_box(points: FloatArray) -> FloatArray:
    """Returns the tightest box of each set of points, (..., N, 2) -> (..., 4)."""
    return np.concatenate([points.min(axis=-2), points.max(axis=-2)], axis=-1)


def create_box(centres: FloatArray, extents: FloatArray) -> FloatArray:
    """Returns the boxes with these centres and (width, height) extents, both (..., 2)."""
    return np.concatenate([centres - extents / 2, centres + extents / 2], axis=-1)


def get_box_centre(boxes: FloatArray) -> FloatArray:
    """Returns each box's centre, (..., 2)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def get_box_extent(boxes: FloatArray) -> FloatArray:
    """Returns each box's width and height, (..., 2)."""
    return boxes[..., 2:] - boxes[..., :2]


def get_box_area(boxes: FloatArray) -> FloatArray:
    """Returns each box's area."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def get_box_size(boxes: FloatArray) -> FloatArray:
    """Returns the square root of each box's area, which is the definition of a face's size throughout."""
    return np.sqrt(get_box_area(boxes))


def compute_intersection_area(a: FloatArray, b: FloatArray) -> FloatArray:
    """Returns the area of the intersection of boxes `a` and `b`. Leading axes broadcast."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    intersection: FloatArray = np.maximum(width, 0) * np.maximum(height, 0)
    return intersection


def compute_iou(a: FloatArray, b: FloatArray) -> FloatArray:
    """Returns the intersection over union of boxes `a` and `b`. Leading axes broadcast."""
    intersection = compute_intersection_area(a, b)
    return intersection / np.maximum(get_box_area(a) + get_box_area(b) - intersection, 1e-9)
