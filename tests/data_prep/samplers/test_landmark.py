import numpy as np

from data_prep.formats.lmdb_dataset import LmdbDataset, Record, write_lmdb
from data_prep.samplers import landmark
from data_prep.synthetic.faces import paint_face, sample_shape
from edgemark.markups.builtin import IBUG68


def test_points_match_their_crop(tmp_path, monkeypatch):
    monkeypatch.setattr(landmark, "apply_photometric_jitter", lambda crop, *_, **__: crop)
    monkeypatch.setattr(landmark, "paste_occluder", lambda *_: None)
    rng = np.random.default_rng(0)
    canvas, points = np.full((300, 300), 128, np.uint8), sample_shape(rng) * 150 + 150
    paint_face(canvas, points, rng)
    metadata = {"markup": "ibug68", "boxes": {"mean": [0] * 3, "deviation": [0] * 3}}
    write_lmdb(tmp_path / "db", [Record(canvas, points)], metadata)
    sampler = landmark.LandmarkSampler(LmdbDataset(tmp_path / "db"), size=96, margin=1.5)
    for _ in range(30):
        crop, crop_points = sampler.sample(rng)
        assert IBUG68.get_eye_vector(crop_points)[0] > 0, "a flip must swap the eyes' indices"
        for eye in ("left_eye", "right_eye"):
            x, y = np.rint(crop_points[IBUG68.parts[eye].indices].mean(axis=0)).astype(int)
            assert crop[y, x] < 40
