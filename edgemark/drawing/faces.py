"""Draws faces on their image."""

from collections.abc import Iterable, Sequence

import numpy as np

from edgemark.arrays import FloatArray, ImageArray
from edgemark.drawing.strokes import draw_strokes
from edgemark.geometry.affine import compose_affine, invert_affine, transform_points
from edgemark.geometry.boxes import get_bounding_box, get_box_size
from edgemark.io.image.reader import ImageLike, read_image
from edgemark.structures.face import Face
from edgemark.transforms.interpolation import warp_affine

_CONTOUR_COLOUR = (0, 230, 160)
_POINT_COLOUR = (255, 255, 255)
_MAP_COLOUR, _MAP_OPACITY = (255, 90, 0), 0.7
_STROKE_PADDING = 0.2  # pixels added to each radius, so that a line of thickness 1 has an opaque core
_MIN_FACE_SIZE_FOR_DOTS = 60  # on smaller faces the dots would hide the contours


def draw_faces(image: ImageLike, faces: Iterable[Face]) -> ImageArray:
    """Returns an RGB copy of `image` with each face's visible contours and points."""
    canvas = _copy_as_rgb(read_image(image))
    for face in faces:
        size = float(get_box_size(get_bounding_box(face.points)))
        segments = face.scheme.get_visible_segments(face.visible)
        draw_segments(canvas, face.points[segments], _CONTOUR_COLOUR, max(1, round(size / 220)))
        is_joined = np.zeros(len(face.points), bool)
        is_joined[segments] = True
        _draw_dots(canvas, face.points[face.visible & ~is_joined], _CONTOUR_COLOUR, max(size / 70, 1.5))
        if size >= _MIN_FACE_SIZE_FOR_DOTS:
            _draw_dots(canvas, face.points[face.visible & is_joined], _POINT_COLOUR, size / 130)
    return canvas


def draw_contour_maps(image: ImageArray, faces: Iterable[Face]) -> ImageArray:
    """Returns an RGB copy of `image`, tinted by the contour maps that an EEMD cascade gave the faces."""
    canvas = _copy_as_rgb(image)
    for contours in filter(None, (face.contours for face in faces)):
        corners = (len(contours.values) - 1) * np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
        bounds = get_bounding_box(transform_points(contours.matrix, corners))
        left, top, right, bottom = np.rint(bounds).clip(0).astype(int).tolist()
        if (region := canvas[top:bottom, left:right]).size:
            # The padding makes the map 0 outside itself.
            region_to_image = np.array([[1.0, 0, left], [0, 1, top]])
            to_padded = compose_affine(invert_affine(contours.matrix), region_to_image) + np.array([0, 0, 1])
            values = warp_affine(np.pad(contours.values, 1), to_padded, region.shape[1], len(region), np.float32)
            opacities = _MAP_OPACITY * values[..., None]
            region[...] = np.rint(region + opacities * (np.array(_MAP_COLOUR, np.float32) - region))
    return canvas


def draw_segments(canvas: ImageArray, ends: FloatArray, colour: Sequence[int], thickness: int = 1) -> None:
    """Draws anti-aliased lines on `canvas` between the point pairs `ends`, (N, 2, 2)."""
    draw_strokes(canvas, ends, thickness / 2 + _STROKE_PADDING, colour)


def _draw_dots(canvas: ImageArray, points: FloatArray, colour: Sequence[int], radius: float) -> None:
    draw_strokes(canvas, points[:, None].repeat(2, axis=1), radius + _STROKE_PADDING, colour)


def _copy_as_rgb(image: ImageArray) -> ImageArray:
    return np.dstack([image] * 3) if image.ndim == 2 else image.copy()
