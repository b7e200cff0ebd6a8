"""Conversion to RGB for the colour matrices of ITU-T H.273 that libswscale does not support."""

from collections.abc import Callable

import numpy as np

from edgemark.arrays import FloatArray

UNSPECIFIED_MATRIX = 2
SWSCALE_MATRICES = frozenset({0, 1, UNSPECIFIED_MATRIX, 4, 5, 6, 7, 9})
_HLG_TRANSFER = 18

# ITU-R BT.2020
_RED_WEIGHT, _GREEN_WEIGHT, _BLUE_WEIGHT = 0.2627, 0.6780, 0.0593
_GAMMA_ALPHA, _GAMMA_BETA = 1.0993, 0.0181
# ITU-R BT.2100
_RGB_TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
_PQ_LMS_TO_ICTCP = np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096
_HLG_LMS_TO_ICTCP = np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096
_PQ_M1, _PQ_M2, _PQ_C1, _PQ_C2, _PQ_C3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 299 / 16
_HLG_A, _HLG_B, _HLG_C = 0.17883277, 0.28466892, 0.55991073


def _convert_ycgco(planes: FloatArray, transfer: int) -> FloatArray:
    luma, green, orange = planes
    return np.stack([luma - green + orange, luma + green, luma - green - orange])


def _convert_constant_luminance(planes: FloatArray, transfer: int) -> FloatArray:
    luma, blue_difference, red_difference = planes
    blue = luma + np.where(blue_difference <= 0, 1.9404 * blue_difference, 1.5816 * blue_difference)
    red = luma + np.where(red_difference <= 0, 1.7184 * red_difference, 0.9936 * red_difference)
    weighted_green = _decode_gamma(luma) - _RED_WEIGHT * _decode_gamma(red) - _BLUE_WEIGHT * _decode_gamma(blue)
    return np.stack([red, _encode_gamma(weighted_green / _GREEN_WEIGHT), blue])


def _convert_ictcp(planes: FloatArray, transfer: int) -> FloatArray:
    to_ictcp, decode, encode = (
        (_HLG_LMS_TO_ICTCP, _decode_hlg, _encode_hlg)
        if transfer == _HLG_TRANSFER
        else (_PQ_LMS_TO_ICTCP, _decode_pq, _encode_pq)
    )
    return encode(_apply_inverse(_RGB_TO_LMS, decode(_apply_inverse(to_ictcp, planes))))


# By matrix coefficients code. Each takes (3, H, W) luma in [0, 1] and chroma in [-0.5, 0.5], and the transfer
# characteristics code. It returns (3, H, W) RGB in [0, 1], with that transfer function still applied.
RGB_CONVERTERS: dict[int, Callable[[FloatArray, int], FloatArray]] = {
    8: _convert_ycgco,
    10: _convert_constant_luminance,
    14: _convert_ictcp,
}


def _apply_inverse(matrix: FloatArray, planes: FloatArray) -> FloatArray:
    return np.tensordot(np.linalg.inv(matrix).astype(np.float32), planes, 1).clip(0, 1)


def _decode_gamma(signal: FloatArray) -> FloatArray:
    power = ((signal.clip(0, 1) + _GAMMA_ALPHA - 1) / _GAMMA_ALPHA) ** (1 / 0.45)
    return np.where(signal < 4.5 * _GAMMA_BETA, signal / 4.5, power)


def _encode_gamma(light: FloatArray) -> FloatArray:
    return np.where(light < _GAMMA_BETA, 4.5 * light, _GAMMA_ALPHA * light.clip(0, 1) ** 0.45 - _GAMMA_ALPHA + 1)


def _decode_pq(signal: FloatArray) -> FloatArray:
    power = signal ** (1 / _PQ_M2)
    return np.asarray(((power - _PQ_C1).clip(0) / (_PQ_C2 - _PQ_C3 * power)) ** (1 / _PQ_M1))


def _encode_pq(light: FloatArray) -> FloatArray:
    power = light**_PQ_M1
    return np.asarray(((_PQ_C1 + _PQ_C2 * power) / (1 + _PQ_C3 * power)) ** _PQ_M2)


def _decode_hlg(signal: FloatArray) -> FloatArray:
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - _HLG_C) / _HLG_A) + _HLG_B) / 12)


def _encode_hlg(light: FloatArray) -> FloatArray:
    return np.where(light <= 1 / 12, np.sqrt(3 * light), _HLG_A * np.log((12 * light).clip(1) - _HLG_B) + _HLG_C)
