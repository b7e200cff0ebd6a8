"""Synthetic negatives for the detector, with sharper and denser texture than most real backgrounds."""

import cv2
import numpy as np

from edgemark.arrays import ImageArray

_MAX_SHAPE_COUNT = 500
_MIN_RADIUS, _MAX_RADIUS = 2.5, 30.0  # pixels
_OUTLINE_PROBABILITY = 0.15


def generate_random_background(size: int, rng: np.random.Generator) -> ImageArray:
    """Draws overlapping ellipses with power-law radii, some only in outline, under uneven illumination."""
    canvas = np.full((size, size), rng.integers(256), np.uint8)
    count = int(_MAX_SHAPE_COUNT ** rng.uniform(0.5, 1))
    radii = np.minimum(_MIN_RADIUS * rng.uniform(1, 2.5) / np.sqrt(1 - rng.random(count)), _MAX_RADIUS)
    axes = 2 * radii[:, None] * rng.uniform((0.8, 0.25), 1.2, (count, 2))
    shapes = np.column_stack([rng.uniform(0, size, (count, 2)), axes, rng.uniform(0, (180, 255, 1), (count, 3))])
    for x, y, length, width, angle, intensity, outline_variate in shapes.tolist():
        thickness = 2 if outline_variate < _OUTLINE_PROBABILITY else cv2.FILLED
        cv2.ellipse(canvas, ((x, y), (length, width), angle), (intensity,), thickness)
    grid_size = int(rng.integers(4, size // 3))
    grid = rng.integers(90, 256, (grid_size, grid_size), np.uint8)
    illumination = cv2.resize(grid, (size, size), interpolation=cv2.INTER_CUBIC)
    return np.asarray(cv2.GaussianBlur(cv2.multiply(canvas, illumination, scale=1 / 220), (3, 3), 0.6), np.uint8)
