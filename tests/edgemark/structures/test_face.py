from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgemark import EdgemarkError
from edgemark.markups.builtin import MENPO39
from tests.edgemark.keypoints import ASTRONAUT_KEYPOINTS, KEYPOINT_TOLERANCE
from tests.support import compute_mean_distance


@pytest.fixture(scope="module")
def face(landmarker, astronaut):
    return landmarker(astronaut)[0]


def test_left_and_right_are_the_subjects(face):
    assert np.array_equal(face.parts["left_eye"], face.points[42:48])
    assert compute_mean_distance(face.parts["right_eye"].mean(axis=0), ASTRONAUT_KEYPOINTS[0]) < KEYPOINT_TOLERANCE
    assert compute_mean_distance(face.five_points[[0, 1, 3, 4]], ASTRONAUT_KEYPOINTS) < KEYPOINT_TOLERANCE
    assert compute_mean_distance(face.five_points[2], ASTRONAUT_KEYPOINTS.mean(axis=0)) < 10


def test_aligning_markup_without_five_points_raises(face, astronaut):
    with pytest.raises(EdgemarkError, match="menpo39"):
        replace(face, points=face.points[:39], scheme=MENPO39).aligned(astronaut)


def test_aligned_crop_is_invariant_to_rotation_and_scale(landmarker, face, astronaut):
    expected = face.aligned(astronaut, 224)
    assert expected.shape == (224, 224, 3)
    rotated = cv2.warpAffine(astronaut, cv2.getRotationMatrix2D((224, 200), 25, 1), (512, 512))
    for image in (rotated, cv2.resize(astronaut, None, fx=4, fy=4)):
        assert cv2.absdiff(expected, landmarker(image)[0].aligned(image, 224)).mean() < 12
    five_points = landmarker(expected)[0].five_points
    assert five_points.mean(axis=0) == pytest.approx((112.6, 144.3), abs=3)
    assert five_points[1] - five_points[0] == pytest.approx((71, 0), abs=10)
