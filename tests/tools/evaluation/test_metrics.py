import numpy as np
import pytest

from edgemark.markups.builtin import IBUG68
from tools.evaluation.metrics import compute_nme, compute_roc_auc


@pytest.mark.parametrize(("normaliser", "length"), [("inter_ocular", 100), ("inter_pupil", 50), ("box", 200)])
def test_nme_is_a_percentage_of_the_normaliser(normaliser, length):
    target = np.zeros((68, 2))
    target[36:42, 0] = [-50, -20, -20, -20, -20, -20]
    target[42:48, 0] = [20, 20, 20, 50, 20, 20]
    target[8] = (0, 400)
    nme = compute_nme(np.add(target, (3, 4)), target, IBUG68.compute_normaliser(target, normaliser))
    assert nme == pytest.approx(100 * 5 / length)


def test_nan_point_is_skipped_only_on_request():
    predicted, target, normaliser = np.array([[3, 4], [np.nan, np.nan]]), np.zeros((2, 2)), np.array(50)
    assert np.isnan(compute_nme(predicted, target, normaliser))
    assert compute_nme(predicted, target, normaliser, skip_missing=True) == 10


def test_roc_auc_counts_a_tie_as_half_and_needs_both_classes():
    assert compute_roc_auc(np.array([0.9, 0.5, 0.5, 0.1]), np.array([True, True, False, False])) == 0.875
    assert compute_roc_auc(np.array([0.9]), np.array([True])) is None


def test_nme_with_skip_missing_scores_only_points_in_both_sets():
    predicted = np.array([[[3, 4], [np.nan, np.nan], [9, 9]], [[np.nan, np.nan]] * 3])
    target = np.array([[[0, 0], [1, 1], [np.nan, np.nan]]] * 2)
    assert compute_nme(predicted, target, np.array([50, 50]), skip_missing=True).tolist() == [10, 100]
