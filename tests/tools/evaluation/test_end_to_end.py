import math

import numpy as np
import pytest

from data_prep.datasets.aflw import read_aflw
from data_prep.datasets.annotations import read_grey_image
from data_prep.synthetic.faces import sample_shape
from edgemark import Face, Landmarker
from edgemark.geometry.boxes import get_bounding_box
from edgemark.markups.builtin import IBUG68
from tools.evaluation.end_to_end import Target, match_by_iou, match_by_nme, score_predictions, summarise_end_to_end

POINTS = 50 * sample_shape(np.random.default_rng(0)) + 100
TARGET = Target.from_points(POINTS, IBUG68, "inter_ocular")


def create_face(points):
    return Face(points.astype(np.float32), IBUG68, tuple(get_bounding_box(points)), 0.9, np.ones(68, bool))


@pytest.mark.parametrize("match_prediction", [match_by_iou, match_by_nme])
def test_nearest_prediction_is_scored_and_a_distant_one_is_a_miss(match_prediction):
    distant, shifted, nearest = (create_face(POINTS + offset) for offset in ((300, 0), (12, 9), (3, 4)))
    prediction, nme = score_predictions(TARGET, [distant, shifted, nearest], match_prediction)
    assert prediction is nearest
    assert nme == pytest.approx(100 * 5 / math.dist(POINTS[36], POINTS[45]), rel=1e-4)
    assert score_predictions(TARGET, [distant], match_prediction) == (None, math.inf)
    assert score_predictions(TARGET, [], match_prediction) == (None, math.inf)


def test_miss_counts_as_a_failure_but_not_in_the_mean():
    summary = summarise_end_to_end(np.array([2, 4, 12, np.inf]))
    assert (summary["faces"], summary["missed"], summary["percent_within_10"]) == (4, 1, 50)
    assert summary["mean_of_found"]["mean"] == 6


def test_predictions_with_39_and_68_points_are_both_scored_on_aflw(real_data):
    faces = sorted(read_aflw(real_data, "validation"), key=lambda face: abs(face.yaw))
    landmarker, errors = Landmarker("eemd", threads=1), {39: [], 68: []}
    for face in [faces[0], *faces[-5:]]:
        prediction, nme = score_predictions(Target.from_aflw(face), landmarker(read_grey_image(face.image)))
        if prediction:
            errors[len(prediction.points)].append(nme)
    assert max(min(errors[39]), min(errors[68])) < 10
