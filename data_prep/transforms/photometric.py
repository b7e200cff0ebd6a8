"""Photometric augmentation, which does not change a crop's labels."""

import math

import cv2
import numpy as np

from edgemark.arrays import ImageArray

_INTENSITIES = np.linspace(0, 1, 256)


def apply_photometric_jitter(crop: ImageArray, rng: np.random.Generator, *, max_blur_sigma: float) -> ImageArray:
    """Randomises gamma, contrast and brightness. Gaussian blur (in pixels) and noise each have probability 0.25."""
    result: np.ndarray = crop
    if rng.random() < 0.25:
        result = cv2.GaussianBlur(result, (0, 0), rng.uniform(0.4, max_blur_sigma))
    contrast = min(1.2, math.exp(rng.normal(-0.1, 0.3)))
    black_level = rng.uniform(-0.08, 0.08) + rng.random() * (1 - contrast)
    tone_curve = black_level + contrast * _INTENSITIES ** math.exp(rng.normal(0, 0.3))
    result = cv2.LUT(result, np.rint(255 * tone_curve.clip(0, 1)).astype(np.uint8))
    if rng.random() < 0.25:
        noise = rng.standard_normal(crop.shape, np.float32) * rng.uniform(1, 7)
        result = cv2.add(result, noise, dtype=cv2.CV_8U)
    return np.asarray(result, np.uint8)
