"""Affine maps of the plane, as 2x3 matrices."""

import math

import numpy as np

from edgemark.arrays import FloatArray


def transform_points(matrix: FloatArray, points: FloatArray) -> FloatArray:
    """Applies `matrix` to `points`, (..., 2)."""
    transformed: FloatArray = np.dot(points, matrix[:, :2].T) + matrix[:, 2]
    return transformed


def apply_similarity(matrix: FloatArray, points: FloatArray) -> FloatArray:
    """Applies a `matrix` that only translates, rotates and scales to (N, 2) `points`, in float32.

    An int8 net amplifies this rounding: `transform_points` would move the `accurate` model's points by about 0.1 px.
    """
    (real, _, x), (imaginary, _, y) = matrix.tolist()
    values = np.ascontiguousarray(points, np.float32).view(np.complex64) * complex(real, imaginary) + complex(x, y)
    return values.view(np.float32)


def compose_affine(outer: FloatArray, inner: FloatArray) -> FloatArray:
    """Returns the map that applies `inner`, then `outer`."""
    return np.column_stack([outer[:, :2] @ inner[:, :2], transform_points(outer, inner[:, 2])])


def invert_affine(matrix: FloatArray) -> FloatArray:
    """Returns the inverse map."""
    (a, b, x), (c, d, y) = matrix.tolist()
    inverse: FloatArray = np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]]) / (a * d - b * c)
    return inverse


def estimate_similarity(source: FloatArray, target: FloatArray) -> FloatArray:
    """Returns the least-squares similarity transform from `source` to `target`, both (N, 2)."""
    complex_source, complex_target = (points @ np.array([1, 1j]) for points in (source, target))
    centred = complex_source - complex_source.mean()
    factor = np.vdot(centred, complex_target) / np.vdot(centred, centred)
    offset = complex_target.mean() - factor * complex_source.mean()
    return np.array([[factor.real, -factor.imag, offset.real], [factor.imag, factor.real, offset.imag]])


def create_rotation_matrix(angle: float) -> FloatArray:
    """Returns the 2x2 rotation by `angle` radians from the x axis towards the y axis: clockwise in an image."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])
