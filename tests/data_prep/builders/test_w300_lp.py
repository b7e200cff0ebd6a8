import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from data_prep.builders import w300_lp
from data_prep.datasets.registry import W300
from data_prep.formats.lmdb_dataset import LmdbDataset
from data_prep.formats.posed_sample import PosedSample
from data_prep.profiling.morphable_model import read_morphable_model


def test_only_views_of_the_given_faces_are_stored(synthetic_data, morphable_model, tmp_path):
    """LFPW's training and test images have the same numbers, and 300W-LP keeps both in one directory."""
    face = next(face for face in W300.read(synthetic_data, "train") if face.subset == "lfpw/trainset")
    face = replace(face, image=Path(shutil.copy(face.image, tmp_path / "image_0001.jpg")))
    for directory in ("LFPW", "landmarks/LFPW"):
        (tmp_path / "300W_LP" / directory).mkdir(parents=True)
    for name in ("train_0001_0", "train_0001_1", "train_0002_0", "test_0001_0"):
        shutil.copy(face.image, tmp_path / "300W_LP" / "LFPW" / f"LFPW_image_{name}.jpg")
        savemat(tmp_path / "300W_LP/landmarks/LFPW" / f"LFPW_image_{name}_pts.mat", {"pts_2d": face.points + 1})
    w300_lp.build_official_300w_lp_lmdb(morphable_model, tmp_path, [face], tmp_path / "db")
    views = [*map(PosedSample.from_record, LmdbDataset(tmp_path / "db"))]
    assert len(views) == 2
    x, y = np.rint(views[0].points[[range(36, 42), [30, 2] * 3]].mean(axis=1)).astype(int).T
    assert views[0].image[y[0], x[0]] < 60 < 130 < views[0].image[y[1], x[1]], "the eye is dark, and the cheek light"


def test_real_views_have_increasing_yaw(real_data):
    if not (directory := real_data / "format_samples").is_dir():
        pytest.skip("DATA has no sample of 300W-LP")
    paths = w300_lp.find_label_files(directory, W300.read(real_data, "test"))
    model = read_morphable_model(real_data)
    yaws = [w300_lp.read_posed_sample(model, path).pose.yaw for path in paths]
    assert yaws == pytest.approx(44 + 5 * np.arange(10), abs=10)
