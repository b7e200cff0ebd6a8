"""Random training samples for the MDN, from a contour map LMDB."""

from dataclasses import replace

import numpy as np

from data_prep.formats.posed_sample import PosedSample
from data_prep.samplers.pose import BOX_JITTER, CROP_SIZE, PoseBinSampler
from data_prep.transforms.photometric import apply_photometric_jitter
from edgemark.arrays import ImageArray
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi

_JITTER = BOX_JITTER.scale_std(0.45)  # a stored crop has been jittered once already
_UNCHANGED_PROBABILITY = 0.3  # a second warp blurs, and the net must also handle sharp crops
_MAX_BLUR_SIGMA = 0.5
_STORED_ROI = RotatedRoi((CROP_SIZE - 1) / 2, (CROP_SIZE - 1) / 2, CROP_SIZE)


class ContourMapSampler(PoseBinSampler):
    """Samples stored crops with their contour maps, and applies the same jitter to both."""

    def sample(self, rng: np.random.Generator, *, augment: bool = True) -> tuple[ImageArray, PosedSample]:
        """Returns a crop, and a sample whose image is its contour map. Without `augment`, they are only flipped."""
        sample = self.sample_record(rng)
        crop, contour_map = np.split(sample.image, 2)
        if rng.random() < _UNCHANGED_PROBABILITY or not augment:
            return crop, replace(sample, image=contour_map)
        matrix = _JITTER.sample(rng).apply(_STORED_ROI).get_matrix(CROP_SIZE)
        crop, contour_map = (ImagePyramid(image).warp(matrix, CROP_SIZE, CROP_SIZE) for image in (crop, contour_map))
        return apply_photometric_jitter(crop, rng, max_blur_sigma=_MAX_BLUR_SIGMA), sample.to_crop(contour_map, matrix)
