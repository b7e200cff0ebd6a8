"""The definition of a landmark markup. Indices are 0-based; left and right are the subject's."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgemark.arrays import FloatArray
from edgemark.geometry.boxes import get_bounding_box, get_box_size

NORMALISERS = ("inter_ocular", "inter_pupil", "box")

# A point in terms of another markup's: between two neighbours, such as 2.5, or the mean of several.
FractionalIndex = float | Sequence[int]


@dataclass(frozen=True)
class Part:
    """Points that are joined, in this order, into one contour."""

    indices: Sequence[int]
    closed: bool = False


@dataclass(frozen=True)
class Markup:
    """A set of landmarks: their order, their contours, and the indices of those with a special role."""

    name: str
    parts: Mapping[str, Part]
    flip_indices: tuple[int, ...]  # each point's index in the horizontally flipped image
    # Each field below is empty if the markup lacks its points.
    outer_eye_corners: Sequence[int] = ()  # in a custom markup, the two points whose distance normalises the NME
    pupils: Sequence[Sequence[int]] = ()  # the points whose mean is the right pupil, and those of the left
    nose_and_mouth: Sequence[int] = ()  # the nose's tip, and the mouth's right and left corner
    yaw_indicators: Sequence[int] = ()  # the face's right edge, the nose's tip and the left edge
    ibug68_indices: Sequence[FractionalIndex] = ()  # for a profile, with the nose pointing to the image's left

    @property
    def point_count(self) -> int:
        """The number of landmarks."""
        return len(self.flip_indices)

    def flip_points(self, points: FloatArray, width: int) -> FloatArray:
        """Returns `points`, (..., K, 2), in the horizontal flip of an image that is `width` pixels wide."""
        return points[..., self.flip_indices, :] * (-1, 1) + (width - 1, 0)

    @property
    def segments(self) -> list[tuple[int, int]]:
        """The index pairs that the contours join."""
        paths = ([*part.indices, *part.indices[: part.closed]] for part in self.parts.values())
        return [pair for path in paths for pair in itertools.pairwise(path)]

    def get_visible_segments(self, visible: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Returns the segments with both ends visible, (N, 2)."""
        segments = np.array(self.segments, int).reshape(-1, 2)
        return np.asarray(segments[visible[segments].all(axis=1)])

    def get_eye_vector(self, points: FloatArray) -> FloatArray:
        """Returns the vector from the right pupil to the left, (..., K, 2) -> (..., 2)."""
        right, left = self.pupils
        vector: FloatArray = points[..., left, :].mean(axis=-2) - points[..., right, :].mean(axis=-2)
        return vector

    @property
    def default_normaliser(self) -> str:
        """The one of NORMALISERS that this markup's NME uses by default."""
        return "inter_ocular" if self.outer_eye_corners else "box"

    def compute_normaliser(self, points: FloatArray, kind: str) -> FloatArray:
        """Returns the length that normalises each face's NME; `kind` is one of NORMALISERS."""
        if kind == "box":
            return get_box_size(get_bounding_box(points))
        if kind == "inter_pupil":
            return np.asarray(np.linalg.norm(self.get_eye_vector(points), axis=-1))
        right, left = {"inter_ocular": self.outer_eye_corners}[kind]
        return np.asarray(np.linalg.norm(points[..., left, :] - points[..., right, :], axis=-1))
