"""Contour maps from EEMD's CDN, refined in local windows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgemark.arrays import FloatArray
from edgemark.backends import Net
from edgemark.geometry.affine import compose_affine, invert_affine
from edgemark.io.model_metadata import CdnMetadata
from edgemark.markups.builtin import IBUG68, MENPO39
from edgemark.markups.markup import Markup
from edgemark.transforms.interpolation import warp_affine
from edgemark.transforms.normalisation import extract_face_input
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi

# One local window covers the eyes and brows, and one the nose and lips. The unit is the crop's side.
_LOCAL_WINDOW_CENTRES = {IBUG68.name: ((0.48, 0.32), (0.48, 0.58)), MENPO39.name: ((0.34, 0.32), (0.34, 0.58))}
_LOCAL_WINDOW_SIDE = 0.625
_BLEND_RAMP_FRACTION = 0.15  # of a local window's side, over which its weight rises from 0 to 1


class ContourCrop(NamedTuple):
    """One face's input to the CDN."""

    pyramid: ImagePyramid
    matrix: FloatArray  # from crop pixels to image pixels
    local_windows: Sequence[FloatArray]  # from `get_local_windows`, or empty


def get_local_windows(markup: Markup, size: int) -> list[FloatArray]:
    """Returns each local window's 2x3 map from its pixels to the crop's. Both are `size` pixels wide and high."""
    centres = size * np.array(_LOCAL_WINDOW_CENTRES[markup.name]) - 0.5
    return [RotatedRoi(x, y, _LOCAL_WINDOW_SIDE * size).get_matrix(size) for x, y in centres.tolist()]


def predict_contour_maps(net: Net[CdnMetadata], crops: Sequence[ContourCrop]) -> FloatArray:
    """Returns the crops' maps, (N, size, size): weighted means of the whole crop's map and its local windows' maps."""
    size = net.metadata.size
    inputs = [
        extract_face_input(pyramid, input_matrix, size)
        for pyramid, matrix, local_windows in crops
        for input_matrix in (matrix, *(compose_affine(matrix, local_window) for local_window in local_windows))
    ]
    maps, merged_maps = iter(net(np.array(inputs))[0][:, 0]), []
    ramp = np.minimum(np.minimum(np.arange(size), np.arange(size)[::-1]) / (_BLEND_RAMP_FRACTION * size), 1)
    # The border is 0, so a local window adds nothing outside itself.
    blend_weights = np.outer(ramp, ramp).astype(np.float32)
    for crop in crops:
        weighted_sum, weight_sum = next(maps).copy(), np.ones((size, size), np.float32)
        for crop_to_local in map(invert_affine, crop.local_windows):
            weight_sum += warp_affine(blend_weights, crop_to_local, size, size, np.float32)
            weighted_sum += warp_affine(blend_weights * next(maps), crop_to_local, size, size, np.float32)
        merged_maps.append(weighted_sum / weight_sum)
    return np.array(merged_maps)
