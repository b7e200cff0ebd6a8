"""Reduces samples of any bit depth, or floats, to 8 bits.

The depth is not stored (12 bits in 16 are common), so it is measured, on a subsample of the visible pixels.
"""

import math
from functools import reduce

import numpy as np

from edgemark.arrays import ImageArray
from edgemark.errors import EdgemarkError

_RANGE_MESSAGE = "expected pixels from 0 to 255, from 0 to 65535, or floats from 0 to 1"
_OVERSHOOT = 0.1  # of the white level: resampled floats can exceed their range by this much
_MIN_FLOAT_WHITE_LEVEL = 16  # above 1
_SHADOW_LIMIT = 1 / 16  # of the white level: the detector misses a face that spans fewer than 16 of 255 levels
_MIN_SHADOW_FRACTION = 0.75
_MAX_MEDIAN_CROSSING_RATE = 0.4  # between adjacent pixels: it is 0.5 for noise
_KNEE_OUTPUT = 128
_BLOCK_PIXEL_COUNT = 2**18


def reduce_to_uint8(colour: np.ndarray, alpha: np.ndarray | None = None) -> ImageArray:
    """Returns (H, W, C) `colour` as uint8, with (H, W) `alpha`, if given, as an additional last channel."""
    _check_values(colour)
    step = math.isqrt(colour.shape[0] * colour.shape[1]) // 1000 + 1
    subsample = colour[::step, ::step].astype(np.float32)
    is_visible = np.ones(subsample.shape[:2], bool) if alpha is None else alpha[::step, ::step] > 0
    is_partly_visible = is_visible.any() and not is_visible.all()
    white_level = _measure_white_level(subsample[is_visible] if is_partly_visible else subsample, colour.dtype)
    knee = _measure_knee(subsample, is_visible, white_level)
    reduced = _apply_tone_curve(colour, white_level, knee)
    if alpha is None:
        return reduced
    _check_values(alpha)
    # Opaque is the colours' white level or the type's: 10-bit colours come with an alpha of 1023 or of 65535.
    opaque_level = max(white_level, _round_up_to_white_level(float(alpha.max()), alpha.dtype))
    return np.dstack([reduced, _apply_tone_curve(alpha, opaque_level, None)])


def _check_values(samples: np.ndarray) -> None:
    if samples.dtype.kind not in "uif":
        raise EdgemarkError(f"{_RANGE_MESSAGE}, not an array of {samples.dtype}")
    if samples.dtype.kind == "f":
        float_limit = float(np.finfo(np.float32).max)
        if not -float_limit <= float(samples.min()) <= float(samples.max()) <= float_limit:  # false for NaN too
            raise EdgemarkError(f"{_RANGE_MESSAGE}, but some are not finite")


def _round_up_to_white_level(value: float, dtype: np.dtype) -> int:
    """Returns 1 for floats up to 1, or else the maximum of the smallest bit depth, from 8, that contains `value`."""
    if dtype.kind == "f":
        value /= 1 + _OVERSHOOT
        if value <= 1:
            return 1
    return max((1 << math.ceil(value).bit_length()) - 1, 255)


def _measure_white_level(values: np.ndarray, dtype: np.dtype) -> int:
    """Estimates the white level from percentiles, so that hot pixels do not affect it."""
    min_value, max_value = np.percentile(values, (0.1, 99.9)).tolist()
    white_level = _round_up_to_white_level(max_value, dtype)
    if min_value < -_OVERSHOOT * min(white_level, max(max_value, 1)):
        raise EdgemarkError(f"{_RANGE_MESSAGE}, not from {min_value:.3g} to {max_value:.3g}; undo any normalisation")
    if white_level > 1 and max_value < _MIN_FLOAT_WHITE_LEVEL * (1 + _OVERSHOOT) and (values % 1).any():
        raise EdgemarkError(f"{_RANGE_MESSAGE}; floats up to {max_value:.3g} could be either very bright or very dark")
    return white_level


def _measure_knee(subsample: np.ndarray, is_visible: np.ndarray, white_level: int) -> float | None:
    """Returns the upper level of the shadows, if they contain most of the detail and linear scaling would lose it.

    That is the case in a dark image with a lamp. A subject on a flat or noisy dark background has no knee.
    """
    levels = reduce(np.maximum, np.moveaxis(subsample, 2, 0)) * np.float32(255 / white_level)
    if np.abs(levels - np.rint(levels)).max() < 0.01:  # 8 bits represent these values exactly
        return None
    left, right = levels[:, :-1], levels[:, 1:]
    is_content = (left != right) & is_visible[:, :-1] & is_visible[:, 1:]
    is_shadow = is_content & (np.maximum(left, right) < 255 * _SHADOW_LIMIT)
    if is_shadow.sum() <= _MIN_SHADOW_FRACTION * is_content.sum():
        return None
    left, right = left[is_shadow], right[is_shadow]
    median, upper_level = np.percentile(left, (50, 90)).tolist()
    if upper_level <= 0 or np.mean((left > median) != (right > median)) > _MAX_MEDIAN_CROSSING_RATE:
        return None
    return float(1.5 * upper_level * white_level / 255)


def _apply_tone_curve(samples: np.ndarray, white_level: int, knee: float | None) -> ImageArray:
    """Scales linearly to `white_level`, or logarithmically above `knee`, so that a bright face is not clipped."""
    reduced = np.empty(samples.shape, np.uint8)
    row_count = _BLOCK_PIXEL_COUNT // samples.shape[1] + 1
    for top in range(0, len(samples), row_count):
        block = samples[top : top + row_count].astype(np.float32)
        if knee is None:
            levels = block * np.float32(255 / white_level)
        else:
            block /= knee
            highlights = np.log(block.clip(min=1)) / math.log(white_level / knee)
            levels = _KNEE_OUTPUT * block.clip(max=1) + (255 - _KNEE_OUTPUT) * highlights
        reduced[top : top + row_count] = np.rint(levels).clip(0, 255)
    return reduced
