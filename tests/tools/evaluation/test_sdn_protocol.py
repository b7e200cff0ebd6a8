"""The parts of the evaluation that the SDN paper's tables rest on."""

import numpy as np
import pytest
from scipy.stats import bootstrap

from data_prep.datasets.registry import COFW
from edgemark import EdgemarkError
from edgemark.geometry.affine import invert_affine, transform_points
from edgemark.geometry.boxes import get_bounding_box
from edgemark.transforms.roi import RotatedRoi
from tools.evaluation.aggregation import compute_nme_by_subset, estimate_mean
from tools.evaluation.protocols import transfer_box_offsets


def test_confidence_interval_matches_scipys_bootstrap():
    errors = np.random.default_rng(1).lognormal(1.3, 0.5, 135)
    expected = bootstrap([errors], np.mean, method="percentile", rng=np.random.default_rng(2)).confidence_interval
    assert estimate_mean(errors) == {
        "mean": pytest.approx(errors.mean(), abs=1e-3),
        "interval": pytest.approx(list(expected), abs=0.02),
    }


def test_transferred_box_has_the_examples_offset_from_its_points(synthetic_data):
    def get_relative_corners(face):
        matrix = RotatedRoi.from_box(get_bounding_box(face.points), 1).get_matrix(9)
        return transform_points(invert_affine(matrix), face.box.reshape(2, 2))

    example, *faces = COFW.read(synthetic_data, "test")
    for face in transfer_box_offsets(faces, [example]):
        assert get_relative_corners(face) == pytest.approx(get_relative_corners(example))


def test_non_finite_prediction_raises_instead_of_being_skipped(synthetic_data):
    faces = COFW.read(synthetic_data, "test")
    points = np.array([face.points for face in faces])
    points[0, 0] = np.nan
    with pytest.raises(EdgemarkError, match="not finite"):
        compute_nme_by_subset(points, faces, COFW)
