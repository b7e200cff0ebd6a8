from types import SimpleNamespace

import numpy as np

from data_prep.datasets.aflw import read_aflw
from tests.data_prep.official_files import write_aflw_crops
from tools.common.workspace import Workspace
from tools.experiments.eemd import measure


def test_crops_replace_only_the_aflw_test_faces(synthetic_data, tmp_path, monkeypatch):
    for name in ("300w", "aflw2000"):
        (tmp_path / name).symlink_to(synthetic_data / name)
    directory = write_aflw_crops(tmp_path, [2, 5, 7])
    np.save(directory / "AFLW_GT_pts68.npy", np.tile(np.arange(68.0), (3, 2, 1)))
    evaluator = measure.CascadeEvaluator(SimpleNamespace(workspace=Workspace("smoke", tmp_path, tmp_path)))
    monkeypatch.setattr(measure, "write_cascade", lambda spec, recipes: None)
    monkeypatch.setattr(evaluator, "predict", lambda model, faces: np.zeros((len(faces), 68, 2)))

    assert evaluator.aflw_test_set.title == "AFLW"
    assert [len(errors) for errors in evaluator.compute_grouped_nme(None)["aflw"]] == [2, 0, 0]
    expected = [face.image for face in read_aflw(tmp_path, "test")]
    assert [face.image for face in evaluator.aflw2000_test_faces] == expected
