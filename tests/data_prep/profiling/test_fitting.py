import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat

from data_prep.profiling.fitting import fit_head
from data_prep.profiling.morphable_model import read_morphable_model
from edgemark.geometry.head_pose import Pose
from tests.data_prep.profiling.projection import project_landmarks


@settings(max_examples=15)
@given(st.builds(Pose, st.floats(-45, 45), st.floats(-20, 20), st.floats(-60, 60)))
def test_fit_head_recovers_the_pose_and_the_points(morphable_model, pose):
    head = fit_head(morphable_model, points := project_landmarks(morphable_model, pose))
    assert head.pose == pytest.approx(pose, abs=1)
    assert np.abs(head.vertices[head.landmarks, :2] - points).mean() < 0.3


def test_fit_head_agrees_with_aflw2000_poses(real_data):
    """Uses the near-frontal validation faces, which landmark marching does not affect. AFLW applies the roll first."""
    model, residuals = read_morphable_model(real_data), []
    for path in sorted((real_data / "aflw2000").glob("image*[05].mat")):
        labels = loadmat(path)
        pitch, yaw, roll = np.degrees(labels["Pose_Para"][0, :3])
        if abs(yaw) < 20:
            expected = Pose(yaw, pitch).to_rotation_matrix() @ Pose(0, 0, roll).to_rotation_matrix()
            actual = fit_head(model, labels["pt3d_68"][:2].T.astype(float)).rotation
            residuals.append(Pose.from_rotation_matrix(expected.T @ actual))
    assert len(residuals) > 50
    assert np.abs(residuals).mean(axis=0).max() < 4
