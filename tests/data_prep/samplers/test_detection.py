import numpy as np
import pytest

from data_prep.formats.lmdb_dataset import LmdbDataset, Record, write_lmdb
from data_prep.samplers import detection
from edgemark.geometry.boxes import get_box_centre, get_box_size


def test_boxes_match_their_crop(tmp_path, monkeypatch):
    monkeypatch.setattr(detection, "apply_photometric_jitter", lambda crop, *_, **__: crop)
    canvas = np.zeros((200, 300), np.uint8)
    canvas[60:100, 200:230] = 255
    write_lmdb(tmp_path / "db", [Record(canvas, np.array([[199.5, 59.5, 229.5, 99.5, 1]]))], {})
    sampler, rng = detection.DetectionSampler(LmdbDataset(tmp_path / "db"), size=112), np.random.default_rng(0)
    checked_count = 0
    for crop, faces in (sampler.sample(rng) for _ in range(60)):
        if len(faces) and crop[1:-1, 1:-1].sum() == crop.sum() > 0:  # the rectangle is entirely inside
            weights = crop / 255
            centroid = [(weights * axis).sum() / weights.sum() for axis in np.indices(crop.shape)[::-1]]
            assert get_box_centre(faces[0, :4]) == pytest.approx(centroid, abs=0.2)
            assert get_box_size(faces[0, :4]) == pytest.approx(np.sqrt(weights.sum()), rel=0.03)
            checked_count += 1
    assert checked_count > 15
