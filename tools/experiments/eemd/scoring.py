"""Scores a cascade's points, (faces, 68, 2) with NaN for those that a 39-point prediction lacks. It needs no Caffe."""

from collections.abc import Sequence

import numpy as np

from data_prep.datasets.aflw import AflwFace
from data_prep.datasets.annotations import LabelledFace
from data_prep.datasets.registry import W300
from edgemark.arrays import FloatArray
from tools.evaluation.aggregation import ErrorsBySubset, compute_nme_by_subset
from tools.evaluation.predictions import PredictionWriter
from tools.evaluation.protocols import compute_aflw_nme, group_by_yaw


def compute_300w_errors(points: FloatArray, faces: Sequence[LabelledFace], writer: PredictionWriter) -> ErrorsBySubset:
    """Returns the per-face NMEs on 300-W's test split, and passes them to `writer`."""
    errors = compute_nme_by_subset(points, faces, W300, skip_missing=True)
    writer.write_test_split(W300.name, faces, points, errors)
    return errors


def compute_aflw_errors(points: FloatArray, faces: Sequence[AflwFace], writer: PredictionWriter) -> list[FloatArray]:
    """Returns the per-face NMEs on AFLW by yaw bin, and passes them to `writer`."""
    errors = compute_aflw_nme(points, faces)
    writer.write_faces("aflw", faces, points, {"box": errors})
    return group_by_yaw(errors, faces)


def count_profile_predictions(points: FloatArray) -> int:
    """Returns the number of faces that got 39 points."""
    return int(np.isnan(points).any(axis=(1, 2)).sum())
