"""The contour map that EEMD's CDN predicts for a face."""

from typing import NamedTuple

from edgemark.arrays import FloatArray


class ContourMap(NamedTuple):
    """A map of a face's contours, and its position in the image."""

    values: FloatArray  # (size, size), from 0 to 1
    matrix: FloatArray  # 2x3, from map pixels to image pixels
