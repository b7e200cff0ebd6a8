import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgemark import Landmarker
from edgemark.models.detector import apply_weighted_nms, get_default_min_face
from tests.edgemark import strategies
from tools.bench.portrait import render_portrait


def test_nms_merges_duplicates_suppresses_nested_boxes_and_keeps_neighbours():
    boxes = np.array([[0, 0, 100, 100], [10, 0, 110, 100], [20, 20, 40, 40], [80, 0, 180, 100]], np.float32)
    merged_boxes, scores = apply_weighted_nms(boxes, np.array([0.6, 0.9, 0.7, 0.8], np.float32))
    assert merged_boxes == pytest.approx(np.array([[6, 0, 106, 100], [80, 0, 180, 100]]))
    assert scores == pytest.approx([0.9, 0.8])


@given(st.lists(st.tuples(strategies.boxes, st.floats(0.1, 1)), min_size=1, max_size=20))
def test_nms_keeps_best_score_and_sorts_descending(detections):
    boxes, scores = map(np.array, zip(*detections, strict=True))
    merged_boxes, kept_scores = apply_weighted_nms(boxes, scores)
    assert 1 <= len(merged_boxes) <= len(detections)
    assert kept_scores[0] == pytest.approx(scores.max())
    assert list(kept_scores) == sorted(kept_scores, reverse=True)


def test_default_min_face_scales_with_image_area():
    assert get_default_min_face(100, 100) == 16
    assert get_default_min_face(4000, 3000) == get_default_min_face(3000, 4000) == pytest.approx(math.sqrt(12e6) / 30)


def test_rescoring_drops_false_positive_and_keeps_face():
    image = render_portrait(640, 480)  # its border truncates the model shuttle, which then resembles a face
    landmarker = Landmarker("sdn")  # this model rejects no detection
    (face,) = landmarker(image)
    net = landmarker.detector.net
    net.metadata = replace(net.metadata, rescore_threshold=0)
    best_face, *false_positives = landmarker(image)
    assert false_positives
    assert face.box == best_face.box
