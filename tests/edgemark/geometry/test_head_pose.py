import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgemark.geometry.head_pose import Pose


@given(st.builds(Pose, st.floats(-170, 170), st.floats(-80, 80), st.floats(-170, 170)))
def test_rotation_matrix_round_trip(pose):
    assert Pose.from_rotation_matrix(pose.to_rotation_matrix()) == pytest.approx(pose, abs=1e-6)


def test_positive_angles_point_the_nose_left_and_up_and_roll_clockwise():
    nose, left_ear = np.array([0, 0, 1]), np.array([1, 0, 0])
    assert Pose(90, 0).to_rotation_matrix() @ nose == pytest.approx([-1, 0, 0])
    assert Pose(0, 90).to_rotation_matrix() @ nose == pytest.approx([0, -1, 0])
    assert Pose(0, 0, 90).to_rotation_matrix() @ left_ear == pytest.approx([0, 1, 0])
