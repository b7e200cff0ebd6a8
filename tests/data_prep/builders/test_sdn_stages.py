import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep.builders.sdn_stages import CROP_SIZE, STAGE_1, STAGE_2, STAGE_3, build_stage_lmdb
from data_prep.datasets.annotations import LabelledFace
from data_prep.formats.lmdb_dataset import LmdbDataset
from data_prep.synthetic.faces import paint_face, sample_shape
from edgemark import EdgemarkError
from edgemark.geometry.affine import invert_affine, transform_points
from edgemark.geometry.boxes import get_bounding_box, get_box_size
from edgemark.markups.builtin import IBUG68


def create_face(seed, box_padding=0.0):
    rng = np.random.default_rng(seed)
    canvas, points = np.full((300, 300), 128, np.uint8), sample_shape(rng) * 120 + 150
    paint_face(canvas, points, rng)
    return LabelledFace(canvas, "", "", points, get_bounding_box(points) + box_padding * np.array([-1, -1, 1, 1]))


@pytest.mark.parametrize(
    ("stage", "expected_degrees", "expected_expansions"),
    [
        (STAGE_1, range(-50, 50, 3), [0.1, 0.2, 0.3, 0.4, 0.5]),
        (STAGE_2, range(-20, 21, 5), [0.1, 0.2, 0.3]),
        (STAGE_3, range(-10, 11, 2), [0]),
    ],
)
def test_angles_and_expansions_match_the_paper(stage, expected_degrees, expected_expansions):
    face = create_face(0, box_padding=50)
    rois = [crop.roi for crop in stage.list_crops(face, IBUG68)]
    pupil_distance = IBUG68.compute_normaliser(face.points, "inter_pupil")
    expansions = [(roi.side - get_box_size(face.box)) / pupil_distance for roi in rois]
    assert sorted({round(math.degrees(roi.angle)) for roi in rois}) == list(expected_degrees)
    assert np.unique(np.round(expansions, 6)) == pytest.approx(expected_expansions)


@given(st.integers(0, 1000), st.floats(-10, 10), st.sampled_from([STAGE_1, STAGE_2]))
def test_crop_is_discarded_exactly_when_a_point_is_outside(seed, box_padding, stage):
    face = create_face(seed, box_padding)

    def contains_all_points(crop):
        points = transform_points(invert_affine(crop.roi.get_matrix(CROP_SIZE, stretch=crop.stretch)), face.points)
        return points.min() >= -0.5 and points.max() <= CROP_SIZE - 0.5

    candidates = replace(stage, discard_truncated=False).list_crops(face, IBUG68)
    assert stage.list_crops(face, IBUG68) == [crop for crop in candidates if contains_all_points(crop)]


@pytest.mark.parametrize("stage", [STAGE_1, STAGE_2, replace(STAGE_3, margin=1.2)], ids=["1", "2", "3"])
def test_points_match_their_crop_and_its_flip(tmp_path, stage):
    build_stage_lmdb(stage, [create_face(1), create_face(2)], IBUG68, tmp_path / "db")
    dataset = LmdbDataset(tmp_path / "db")
    assert 20 < len(dataset) <= dataset.metadata["candidates"]
    for crop, points in dataset:
        assert IBUG68.get_eye_vector(points)[0] > 0, "a flip must swap the eyes' indices"
        for pupil in IBUG68.pupils:
            x, y = np.rint(points[pupil].mean(axis=0)).astype(int)
            assert crop[y, x] < 40
    original, flipped = dataset[0], dataset[1]
    assert np.array_equal(flipped.image, original.image[:, ::-1])
    chin_x, chin_y = original.labels[8]
    assert flipped.labels[8] == pytest.approx((CROP_SIZE - 1 - chin_x, chin_y), abs=1e-4)


def test_only_stage_2_stretches():
    face = create_face(0, box_padding=50)
    stretches = [{crop.stretch for crop in stage.list_crops(face, IBUG68)} for stage in (STAGE_1, STAGE_2, STAGE_3)]
    assert stretches[0] == stretches[2] == {1}
    assert min(stretches[1]) < 1 < max(stretches[1])


def test_stage_that_discards_every_crop_is_an_error(tmp_path):
    with pytest.raises(EdgemarkError, match="keeps no crop"):
        build_stage_lmdb(STAGE_2, [create_face(0, box_padding=-30)], IBUG68, tmp_path / "db")
