"""The SDN paper's loss."""

from collections.abc import Sequence

import numpy as np

from pylayers.base import LossLayer


class ShapeNormLoss(LossLayer):
    """Half the mean Euclidean norm of the shapes' residuals. Caffe's EuclideanLoss would square each norm.

    The bottoms are the prediction and the target, both (N, 2K).
    """

    LABELS = ("truth",)

    def compute_loss_and_gradients(self, *bottoms: np.ndarray) -> tuple[float, Sequence[np.ndarray]]:
        predicted, target = bottoms
        if predicted.shape != target.shape:
            raise self.make_shape_error(bottoms, "(N, 2K), (N, 2K)")
        residuals = (predicted - target).reshape(len(target), -1)
        norms = np.linalg.norm(residuals, axis=1, keepdims=True)
        return float(norms.mean() / 2), [residuals / (2 * len(target) * np.maximum(norms, 1e-6))]
