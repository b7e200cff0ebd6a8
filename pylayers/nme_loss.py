"""The normalised mean error (NME) of landmarks, as a loss."""

from collections.abc import Sequence

import numpy as np

from pylayers.base import LossLayer


class NmeLoss(LossLayer):
    """The mean distance between predicted and target points, divided by each face's normaliser.

    The bottoms are the prediction and the target, both (N, 2K) as x, y, x, y..., and the normalisers, (N,). A target
    point that is NaN adds no loss. The evaluation's `compute_nme` is not reused, as the gradient needs the residuals.
    """

    LABELS = ("truth", "normaliser")

    def compute_loss_and_gradients(self, *bottoms: np.ndarray) -> tuple[float, Sequence[np.ndarray]]:
        predicted, target, normalisers = bottoms
        if predicted.shape != target.shape or normalisers.size != len(target):
            raise self.make_shape_error(bottoms, "(N, 2K), (N, 2K), (N,)")
        residuals = np.where(np.isnan(target), 0, predicted - target).reshape(len(target), -1, 2)
        distances = np.linalg.norm(residuals, axis=2, keepdims=True)
        weights = 1 / (normalisers.reshape(-1, 1, 1) * distances.size)
        return float((weights * distances).sum()), [weights * residuals / np.maximum(distances, 1e-6)]
