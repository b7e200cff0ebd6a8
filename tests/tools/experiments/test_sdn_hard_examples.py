"""The selection of the faces that the SDN's stage 3 trains on."""

from dataclasses import replace

import numpy as np
import pytest

from data_prep.builders.sdn_stages import CROP_SIZE, STAGE_3
from data_prep.datasets.registry import COFW, HELEN
from data_prep.formats.lmdb_dataset import LmdbDataset
from edgemark import EdgemarkError
from edgemark.geometry.affine import invert_affine, transform_points
from edgemark.io.model_files import resolve_model_path
from edgemark.markups.builtin import IBUG68
from tools.experiments.sdn import recipes


def build_lmdb(path, dataset, data_directory):
    model_path = resolve_model_path("sdn")
    recipes.build_hard_example_lmdb(path, model_path=model_path, dataset=dataset, data_directory=data_directory)
    return LmdbDataset(path)


def test_lmdb_contains_the_faces_with_nme_above_the_threshold(synthetic_data, tmp_path, monkeypatch):
    def predict_with_known_errors(regressor, faces, **_):
        points = np.array([face.points for face in faces])
        errors = np.where(np.isin(np.arange(len(faces)), (3, 5, 8)), 0.021, 0.019)
        points[..., 0] += (errors * IBUG68.compute_normaliser(points, "inter_ocular"))[:, None]
        return points

    monkeypatch.setattr(recipes, "predict_points", predict_with_known_errors)
    dataset, face = build_lmdb(tmp_path / "db", HELEN, synthetic_data), HELEN.read(synthetic_data, "train")[3]
    assert len(dataset) == 3 * 11 * 2
    roi = replace(STAGE_3, margin=dataset.metadata["margin"]).list_crops(face, IBUG68)[0].roi
    expected = transform_points(invert_affine(roi.get_matrix(CROP_SIZE)), face.points)
    assert dataset[0].labels == pytest.approx(expected, abs=0.01)


def test_model_with_another_markup_is_rejected(synthetic_data, tmp_path):
    with pytest.raises(EdgemarkError, match="has the markup ibug68, but COFW needs cofw29"):
        build_lmdb(tmp_path / "db", COFW, synthetic_data)
