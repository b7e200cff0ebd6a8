import numpy as np
import pytest
from hypothesis import given

from edgemark.geometry.boxes import compute_iou
from tests.edgemark.strategies import boxes


def test_iou_matches_hand_computed_values():
    other_boxes = np.array([[5.0, 0, 15, 10], [10, 10, 20, 20], [20, 20, 30, 30], [0, 0, 5, 5]])
    assert compute_iou(np.array([0.0, 0, 10, 10]), other_boxes) == pytest.approx([1 / 3, 0, 0, 1 / 4])


@given(boxes, boxes)
def test_iou_is_symmetric_and_bounded(a, b):
    assert compute_iou(a, b) == pytest.approx(compute_iou(b, a))
    assert 0 <= compute_iou(a, b) <= 1 + 1e-9
    assert compute_iou(a, a) == pytest.approx(1)
