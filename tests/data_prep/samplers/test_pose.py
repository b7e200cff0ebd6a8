import numpy as np
import pytest

from data_prep.formats.lmdb_dataset import LmdbDataset, write_lmdb
from data_prep.formats.posed_sample import PosedSample
from data_prep.samplers.pose import PoseBinSampler
from edgemark.geometry.head_pose import Pose
from edgemark.markups.pose_bins import PoseBin


def sample_yaws(path, yaws, pose_bin, **metadata):
    """Writes an LMDB with one record for each of `yaws`, and returns the absolute yaws of 2000 samples from it."""
    samples = [
        PosedSample(np.zeros((2, 2), np.uint8), np.zeros((68, 2)), np.ones(68, bool), Pose(yaw, 0)) for yaw in yaws
    ]
    write_lmdb(path, [sample.to_record() for sample in samples], {"markup": "ibug68", **metadata})
    sampler, rng = PoseBinSampler(LmdbDataset(path), pose_bin), np.random.default_rng(0)
    return np.abs([sampler.sample_record(rng).pose.yaw for _ in range(2000)])


def test_contour_map_lmdb_is_sampled_uniformly(tmp_path):
    yaws = sample_yaws(tmp_path / "maps", [10, *[30] * 8, 50], PoseBin(15, 45))
    assert np.mean(yaws == 30) == pytest.approx(0.8, abs=0.04)


def test_rendered_views_are_balanced_by_yaw_with_fixed_unrotated_fraction(tmp_path):
    yaws = sample_yaws(tmp_path / "views", [0, *[10] * 9, 30, *[50] * 20, 80], PoseBin(0, 90), photo_indices=[0])
    assert np.mean(yaws == 0) == pytest.approx(0.35 + 0.65 / 40, abs=0.03)
    assert [np.mean(yaws == yaw) for yaw in (30, 50, 80)] == pytest.approx([0.65 / 4] * 3, abs=0.03)


def test_profile_bin_does_not_oversample_unrotated_faces(tmp_path):
    yaws = sample_yaws(tmp_path / "views", [46, *[50] * 9], PoseBin(45, 70), photo_indices=[0])
    assert np.mean(yaws == 46) == pytest.approx(0.1, abs=0.03)
