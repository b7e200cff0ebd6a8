"""Depth images of the synthetic morphable model, and the views that are rendered from them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.profiling.depth_image import CENTRE, create_depth_image
from data_prep.profiling.renderer import VIEW_SIZE, render_view
from edgemark.geometry.head_pose import Pose
from edgemark.markups.builtin import IBUG68
from tests.data_prep.profiling.projection import project_landmarks

NOSE_TIP, FAR_EYE_CORNER, NEAR_EYE_CORNER = 30, 36, 45


@pytest.fixture(scope="module")
def depth_image(morphable_model):
    points = project_landmarks(morphable_model, Pose(10, 0, 15))
    return create_depth_image(morphable_model, np.zeros((300, 300), np.uint8), points)


@settings(max_examples=25)
@given(st.floats(0, 60), st.floats(-20, 20), st.sampled_from([NEAR_EYE_CORNER, 24, 26, 54, 35]))
def test_visible_point_moves_with_its_pixels(depth_image, yaw, pitch, index):
    rows, columns = np.indices(depth_image.image.shape)
    x, y = depth_image.points[index, :2] + CENTRE
    marker = (255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 3)).astype(np.uint8)
    view = render_view(replace(depth_image, image=marker), yaw=yaw, pitch=pitch)
    moments = cv2.moments(view.image)
    assert view.visible[index]
    assert np.divide([moments["m10"], moments["m01"]], moments["m00"]) == pytest.approx(view.points[index], abs=1.0)


def test_zero_rotation_reproduces_the_depth_image(depth_image):
    noise = np.random.default_rng(0).integers(0, 256, depth_image.image.shape).astype(np.uint8)
    image, border = cv2.GaussianBlur(noise, (0, 0), 2), (len(noise) - VIEW_SIZE) // 2
    view = render_view(replace(depth_image, image=image), yaw=0, pitch=0)
    assert np.abs(view.image.astype(int) - image[border:-border, border:-border]).max() <= 2
    assert view.points - (VIEW_SIZE - 1) / 2 == pytest.approx(depth_image.points[:, :2])
    assert view.pose == pytest.approx((10, 0, 0), abs=1)


def test_profile_has_the_nose_leftmost_and_the_far_eye_occluded(depth_image):
    view = render_view(depth_image, yaw=80, pitch=0)
    assert view.pose.yaw == pytest.approx(90, abs=1)
    assert view.points[:, 0].argmin() == NOSE_TIP
    assert view.visible[[NOSE_TIP, NEAR_EYE_CORNER, FAR_EYE_CORNER]].tolist() == [True, True, False]


def test_far_jaw_points_march_to_the_silhouette(depth_image):
    is_head = np.abs(depth_image.anchors[..., 0] - (np.arange(len(depth_image.image)) - CENTRE)) < 1e-3
    view = render_view(replace(depth_image, image=255 * is_head.astype(np.uint8)), yaw=25, pitch=0)
    for x, y in view.points[:4]:
        assert np.argmax(view.image[round(y)] > 127) == pytest.approx(x, abs=2)


def test_face_with_negative_yaw_is_flipped(morphable_model):
    image = np.zeros((300, 300), np.uint8)
    image[:, :150] = 255
    depth_image = create_depth_image(morphable_model, image, project_landmarks(morphable_model, Pose(-25, 8)))
    assert depth_image.pose == pytest.approx((25, 8, 0), abs=2)
    assert depth_image.image[112, [20, 200]].tolist() == [0, 255]
    assert IBUG68.get_eye_vector(depth_image.points)[0] > 0
