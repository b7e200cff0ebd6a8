from pathlib import Path

import numpy as np
import pytest

from data_prep.datasets.annotations import DetectionSample
from tools.evaluation.detection import IGNORED, Detections, align_box_style, compute_average_precision, match_detections

A, B, C, BACKGROUND = ([x, 0.0, x + 10, 10] for x in (0, 20, 40, 90))


def create_sample(*boxes, valid=None):
    return DetectionSample(Path(), np.array(boxes).reshape(-1, 4), np.array(valid or [True] * len(boxes), bool))


def create_detections(*boxes):
    """The scores decrease in the order of `boxes`."""
    return Detections(np.array(boxes).reshape(-1, 4), np.linspace(0.9, 0.5, len(boxes)))


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        pytest.param((A, B, C), 100, id="all"),
        pytest.param((), 0, id="none"),
        pytest.param((A, B, C, BACKGROUND), 100, id="false positive last"),
        pytest.param((A, BACKGROUND, B, C), 100 * (1 + 3 / 4 + 3 / 4) / 3, id="false positive second"),
        pytest.param((A, A, B), 100 * (1 + 2 / 3) / 3, id="duplicate and miss"),
        pytest.param(([4, 0, 14, 10],), 0, id="IoU below threshold"),
    ],
)
def test_average_precision_is_the_area_under_the_envelope(boxes, expected):
    assert compute_average_precision([create_detections(*boxes)], [create_sample(A, B, C)]) == pytest.approx(expected)


def test_detections_are_ranked_across_images():
    detections = [create_detections(A), Detections(np.array([A]), np.array([0.99]))]
    assert compute_average_precision(detections, [create_sample(A), create_sample()]) == pytest.approx(50)


def test_ignored_face_is_neither_a_miss_nor_a_false_positive():
    detections, sample = create_detections(B, A), create_sample(A, B, C, valid=[True, False, False])
    assert compute_average_precision([detections], [sample]) == 100
    assert match_detections(detections, sample).tolist() == [IGNORED, 0]


def test_box_alignment_removes_a_common_shift_and_scale():
    detections = create_detections(*(np.add(box, [-1, -2, 1, 0]) for box in (A, B)))
    assert align_box_style([detections], [create_sample(A, B)])[0].boxes == pytest.approx(np.array([A, B]))
