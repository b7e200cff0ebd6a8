from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgemark import draw_faces
from edgemark.drawing.faces import draw_contour_maps
from edgemark.drawing.strokes import draw_strokes
from edgemark.structures.contour_map import ContourMap
from edgemark.transforms.roi import RotatedRoi

points = st.tuples(st.floats(-30, 90), st.floats(-30, 70))


@given(st.lists(st.tuples(points, points), max_size=5), st.floats(0.5, 60))
def test_opacity_depends_on_distance_to_nearest_segment(segments, radius):
    ends, canvas = np.array(segments).reshape(-1, 2, 2), np.zeros((40, 60), np.uint8)
    draw_strokes(canvas, ends, radius, (255,))
    rows, columns = np.indices(canvas.shape)
    distances = np.full(canvas.shape, np.inf)
    for start, stop in ends @ (1, 1j):
        offsets = (columns + 1j * rows - start) * np.exp(-1j * np.angle(stop - start))
        distances = np.minimum(distances, np.abs(offsets - offsets.real.clip(0, abs(stop - start))))
    assert np.abs(canvas - 255 * (radius + 0.5 - distances).clip(0, 1)).max() < 0.51


@given(st.floats(10, 11), st.floats(10, 11), st.floats(1.5, 6))
def test_disc_is_centred_on_its_subpixel_position(x, y, radius):
    draw_strokes(canvas := np.zeros((22, 22), np.uint8), np.array([[[x, y], [x, y]]]), radius, (255,))
    centroid = [np.average(axis, weights=canvas) for axis in np.indices(canvas.shape)[::-1]]
    assert centroid == pytest.approx([x, y], abs=0.1)


def test_stroke_is_blended_into_every_channel(astronaut):
    draw_strokes(canvas := astronaut.copy(), np.array([[[-5, 100.25], [600, 100.25]]]), 0.5, colour := (0, 230, 160))
    opacities = np.zeros((512, 1, 1))
    opacities[100:102, 0, 0] = 0.75, 0.25
    assert np.abs(canvas - (astronaut + opacities * (np.array(colour) - astronaut))).max() < 1


def test_face_far_larger_than_the_image_is_drawn(landmarker, astronaut):
    (face,) = landmarker(astronaut)
    enlarged = (face.points - face.points[30]) * 50_000 + 256
    drawn = draw_faces(astronaut, [replace(face, points=enlarged, visible=np.arange(68) == 30)])
    assert (drawn == (0, 230, 160)).all()


def test_drawing_does_not_modify_input_array(landmarker, astronaut):
    image = astronaut.copy()
    assert np.count_nonzero(draw_faces(image, landmarker(image)) != astronaut) > 1000
    assert np.array_equal(image, astronaut)


def test_contour_map_tints_only_its_roi(landmarker, astronaut):
    contours = ContourMap(np.ones((32, 32), np.float32), RotatedRoi(224, 120, 100, np.pi / 4).get_matrix(32))
    drawn = draw_contour_maps(astronaut, [replace(landmarker(astronaut)[0], contours=contours)])
    rows, columns = np.indices((512, 512))
    distances = np.abs(columns - 224) + np.abs(rows - 120)
    assert np.array_equal(drawn[distances > 74], astronaut[distances > 74])
    is_inside = distances < 66
    assert np.abs(drawn[is_inside] - (0.3 * astronaut[is_inside] + 0.7 * np.array([255, 90, 0]))).max() < 0.51
