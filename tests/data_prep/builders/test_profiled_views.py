import numpy as np
import pytest

from data_prep.builders.profiled_views import (
    FLIP_MULTIPLICITY,
    PAPER_COUNTS,
    PAPER_FACE_COUNT,
    PITCHES,
    build_profiled_view_lmdb,
    get_rotation_grid,
    get_table_indices,
    sample_rotations,
)
from data_prep.datasets.registry import HELEN
from data_prep.formats.lmdb_dataset import LmdbDataset
from data_prep.formats.posed_sample import PosedSample
from edgemark.geometry.head_pose import Pose
from edgemark.markups.builtin import IBUG68

NEAR_EYE_CORNER = 45


def test_sampled_rotations_match_table_2_and_include_every_unrotated_face():
    rng = np.random.default_rng(0)
    poses = [Pose(abs(rng.normal(0, 15)), rng.normal(0, 8)) for _ in range(PAPER_FACE_COUNT // 20)]
    counts = np.zeros_like(PAPER_COUNTS)
    grids = [get_rotation_grid(pose, PITCHES["lpa"]) for pose in poses]
    for pose, rotations in zip(poses, sample_rotations(grids), strict=True):
        assert rotations[0].tolist() == [0, 0]
        assert not (rotations % 5).any()
        assert pose.yaw + rotations[:, 0].max() <= 90
        for yaw, pitch in rotations:
            view_pose = Pose.from_rotation_matrix(Pose(yaw, pitch).to_rotation_matrix() @ pose.to_rotation_matrix())
            counts[get_table_indices(view_pose)] += 1
    assert 20 * counts * FLIP_MULTIPLICITY == pytest.approx(PAPER_COUNTS, rel=0.01)


def test_stored_views_reach_the_profile_and_match_their_points(morphable_model, synthetic_data, tmp_path):
    build_profiled_view_lmdb(morphable_model, HELEN.read(synthetic_data, "test")[:3], PITCHES["lp"], tmp_path / "db")
    views = [*map(PosedSample.from_record, LmdbDataset(tmp_path / "db"))]
    assert max(view.pose.yaw for view in views) > 80
    for view in views:
        x, y = np.rint(view.points[IBUG68.parts["left_eye"].indices].mean(axis=0)).astype(int)
        assert view.image[y, x] < 80
        assert view.visible[NEAR_EYE_CORNER]
