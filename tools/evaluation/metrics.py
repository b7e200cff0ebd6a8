"""Landmark metrics: the normalised mean error (NME), and the area under a confidence's ROC curve."""

import numpy as np
from numpy.typing import NDArray

from edgemark.arrays import FloatArray

FAILURE_NME = 10.0  # percent
MAX_CORRECT_NME = 8.0  # percent of the face's box; a confidence is the probability of an NME up to this
SAME_FACE_IOU = 0.3  # between the bounding boxes of the predicted and the target points


def compute_nme(
    predicted: FloatArray, target: FloatArray, normalisers: FloatArray, *, skip_missing: bool = False
) -> FloatArray:
    """Returns each face's mean point distance, in percent of its length in `normalisers`. (..., N, 2) -> (...).

    A NaN point makes its face's NME NaN. With `skip_missing` it is omitted, and a face with no point left scores 100.
    """
    distances = np.linalg.norm(predicted - target, axis=-1)
    if not skip_missing:
        return np.asarray(100 * distances.mean(axis=-1) / normalisers)
    counts = np.isfinite(distances).sum(axis=-1)
    return np.where(counts, 100 * np.nansum(distances, axis=-1) / np.maximum(counts, 1) / normalisers, 100.0)


def compute_mean_distances(predicted: FloatArray, target: FloatArray) -> FloatArray:
    """Returns each face's mean point distance, in pixels. (..., N, 2) -> (...)."""
    return np.asarray(np.linalg.norm(predicted - target, axis=-1).mean(axis=-1))


def compute_roc_auc(scores: FloatArray, is_correct: NDArray[np.bool_]) -> float | None:
    """Returns the probability that a correct prediction outscores an incorrect one, or None unless there are both."""
    from scipy.stats import mannwhitneyu  # slow to import, and every training process imports this module

    positives, negatives = scores[is_correct], scores[~is_correct]
    if not (pair_count := len(positives) * len(negatives)):
        return None
    return round(float(mannwhitneyu(positives, negatives, method="asymptotic").statistic) / pair_count, 3)
