"""Random training crops for a landmark net."""

import math

import numpy as np

from data_prep.formats.lmdb_dataset import LmdbDataset
from data_prep.samplers.weighted import WeightedSampler, compute_yaw_weights
from data_prep.transforms.jitter import GaussianJitter, Jitter, JitterMixture
from data_prep.transforms.occlusion import paste_occluder
from data_prep.transforms.photometric import apply_photometric_jitter
from edgemark.arrays import FloatArray, ImageArray
from edgemark.geometry.affine import invert_affine, transform_points
from edgemark.markups.builtin import MARKUPS
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi

# The error of a detector's box. Where the data set's boxes have a larger standard deviation, that is used.
_BOX_JITTER_STD = Jitter(shift_x=0.055, shift_y=0.06, log_scale=0.12, roll=0.3)
# Most detectors include the forehead, so their boxes are higher and larger than the points' bounding box.
_BOX_JITTER_MEAN = Jitter(shift_y=-0.03, log_scale=0.03)
# A refinement pass crops around the previous pass's points, which are more accurate than a box.
_REFINEMENT_JITTER = GaussianJitter(std=_BOX_JITTER_STD).scale_std(0.35)
_REFINEMENT_PROBABILITY = 0.5
_OCCLUSION_PROBABILITY = 0.35
_MAX_YAW_WEIGHT, _ASYMMETRY_AT_MAX_WEIGHT = 4, 0.6


def create_yaw_sampler(dataset: LmdbDataset) -> WeightedSampler:
    """Returns a sampler that oversamples large yaws in an LMDB without poses, judged by the nose tip's asymmetry."""
    indices = list(MARKUPS[dataset.metadata["markup"]].yaw_indicators)
    points = np.array([dataset[index].labels[indices] for index in range(len(dataset))])
    right, left = np.linalg.norm(np.diff(points, axis=1), axis=2).T
    relative_yaws = ((right - left) / (right + left) / _ASYMMETRY_AT_MAX_WEIGHT).astype(float)
    return WeightedSampler(compute_yaw_weights(relative_yaws, max_weight=_MAX_YAW_WEIGHT))


class LandmarkSampler:
    """Samples augmented crops, `size` pixels square, whose side is about `margin` times the face's size."""

    def __init__(self, dataset: LmdbDataset, *, size: int, margin: float) -> None:
        self.markup = MARKUPS[dataset.metadata["markup"]]
        self._dataset, self._size, self._margin = dataset, size, margin
        self._index_sampler = create_yaw_sampler(dataset)
        offsets = dataset.metadata["boxes"]
        mean, std = (
            np.array([*values, 0]) / (margin, margin, 1, 1) for values in (offsets["mean"], offsets["deviation"])
        )
        box_jitter = GaussianJitter(
            std=Jitter(*np.maximum(_BOX_JITTER_STD, std)), mean=Jitter(*np.add(_BOX_JITTER_MEAN, mean))
        )
        self._jitter = JitterMixture(components=[(_REFINEMENT_PROBABILITY, _REFINEMENT_JITTER)], default=box_jitter)

    def sample(self, rng: np.random.Generator) -> tuple[ImageArray, FloatArray]:
        """Returns a crop, and its points, (K, 2), in the crop's pixels."""
        image, points = self._dataset[self._index_sampler.sample_index(rng)]
        flip = rng.random() < 0.5
        roi = self._jitter.sample(rng).apply(RotatedRoi.from_points(points, self.markup, self._margin))
        matrix = roi.get_matrix(self._size, stretch=math.exp(rng.normal(0, 0.03)), flip=flip)
        points = transform_points(invert_affine(matrix), points)
        crop = ImagePyramid(image).warp(matrix, self._size, self._size)
        if rng.random() < _OCCLUSION_PROBABILITY:
            paste_occluder(crop, self._dataset, rng)
        crop = apply_photometric_jitter(crop, rng, max_blur_sigma=self._size / 45)
        return crop, points[list(self.markup.flip_indices)] if flip else points
