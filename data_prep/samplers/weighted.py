"""Weighted sampling of record indices."""

import numpy as np
from numpy.typing import ArrayLike

from edgemark.arrays import FloatArray


class WeightedSampler:
    """Samples indices in proportion to their weights. Unlike Generator.choice, it sums the weights only once."""

    def __init__(self, weights: ArrayLike) -> None:
        self._cumulative_weights = np.cumsum(weights, dtype=float)

    def sample_index(self, rng: np.random.Generator) -> int:
        """Draws one index, with replacement."""
        return int(self._cumulative_weights.searchsorted(rng.random() * self._cumulative_weights[-1]))


def compute_yaw_weights(relative_yaws: FloatArray, *, max_weight: float) -> FloatArray:
    """Returns weights that oversample large yaws, which are rare in photos.

    A weight grows quadratically from 1, for a frontal face, to `max_weight` at a relative yaw of ±1 and beyond.
    """
    return np.asarray(1 + (max_weight - 1) * np.minimum(relative_yaws**2, 1))
