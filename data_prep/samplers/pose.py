"""Random training crops for EEMD's nets, from an LMDB of PosedSample records."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from data_prep.formats.lmdb_dataset import LmdbDataset
from data_prep.formats.posed_sample import PosedSample
from data_prep.samplers.weighted import WeightedSampler, compute_yaw_weights
from data_prep.transforms.corruptions import apply_elastic_deformation
from data_prep.transforms.jitter import GaussianJitter, Jitter, JitterMixture
from data_prep.transforms.occlusion import paste_occluder
from data_prep.transforms.photometric import apply_photometric_jitter
from edgemark.arrays import FloatArray, ImageArray
from edgemark.errors import EdgemarkError
from edgemark.geometry.affine import compose_affine, create_rotation_matrix
from edgemark.geometry.boxes import create_box, get_bounding_box
from edgemark.markups.builtin import IBUG68, MARKUPS, MENPO39
from edgemark.markups.markup import Markup
from edgemark.markups.pose_bins import ALL_POSES, PROFILE_YAW, PoseBin, list_pose_bins
from edgemark.models.contours import get_local_windows
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi

CROP_SIZE, CROP_MARGIN = 96, 1.3  # for all of EEMD's nets: a crop's side in pixels, and over the face's size
BIN_MARGIN_DEGREES = 7.0  # a net also trains this far outside its pose bin, as the classifier errs near the boundaries
BOX_JITTER = GaussianJitter(std=Jitter(shift_x=0.045, shift_y=0.05, log_scale=0.1, roll=0.25))
_MAX_BLUR_SIGMA = 2.0
# Unrotated photos are 6% of the views, and the only ones without rendering artefacts.
_UNROTATED_FRACTION = 0.35
_YAW_AT_MAX_WEIGHT, _MAX_YAW_WEIGHT = 35, 3  # among the photos; the yaw is in degrees
_ELASTIC_PROBABILITY, _ELASTIC_STD = 0.5, 0.02  # the displacement is in face sizes
_TIGHT_JITTER_PROBABILITY, _TIGHT_JITTER_SCALE = 0.55, 0.5  # close to the error of 300-W's detector boxes
_WIDE_ROLL_PROBABILITY, _MAX_ROLL = 0.08, math.radians(75)  # a good box on a strongly rolled face
_TIGHT_JITTER = BOX_JITTER.scale_std(_TIGHT_JITTER_SCALE)
_TRAINING_JITTER = JitterMixture(
    components=[
        (_WIDE_ROLL_PROBABILITY, replace(_TIGHT_JITTER, uniform_roll_limit=_MAX_ROLL)),
        (_TIGHT_JITTER_PROBABILITY, _TIGHT_JITTER),
    ],
    default=BOX_JITTER,
)
_SUBPIXEL_BITS = 4  # OpenCV draws from fixed-point coordinates
# The settings that determine a stored crop. Their bytes are part of a contour map LMDB's `sources` digest.
CROP_SETTINGS = (
    np.array([CROP_SIZE, CROP_MARGIN, BIN_MARGIN_DEGREES, _MAX_BLUR_SIGMA, *BOX_JITTER.std]),
    np.array([_UNROTATED_FRACTION, _YAW_AT_MAX_WEIGHT, _MAX_YAW_WEIGHT, _ELASTIC_PROBABILITY, _ELASTIC_STD]),
    np.array([_TIGHT_JITTER_PROBABILITY, _TIGHT_JITTER_SCALE, _WIDE_ROLL_PROBABILITY, _MAX_ROLL]),
    *(window for markup in (IBUG68, MENPO39) for window in get_local_windows(markup, CROP_SIZE)),
)


class PoseBinSampler:
    """Samples the records of one pose bin: by `compute_sampling_weights` from profiled views, and otherwise uniformly.

    A record is flipped with probability 0.5 if its flipped pose is in the bin too, or in any case with `flip_all`.
    """

    def __init__(self, dataset: LmdbDataset, pose_bin: PoseBin = ALL_POSES, *, flip_all: bool = False) -> None:
        self.dataset, self.markup = dataset, MARKUPS[dataset.metadata["markup"]]
        self._flip_yaw_limit = math.inf if flip_all else 0 if pose_bin.min_yaw else PROFILE_YAW + BIN_MARGIN_DEGREES
        yaws, pitches = np.array([dataset[index].labels.ravel()[-3:-1] for index in range(len(dataset))]).T
        self.indices = np.flatnonzero(pose_bin.contains(yaws, pitches, margin_degrees=BIN_MARGIN_DEGREES))
        if not len(self.indices):
            raise EdgemarkError(f"{dataset.path}: has no face to train on in the pose bin {pose_bin.name}")
        # The crops of a contour map LMDB were already sampled with the weights.
        weights: FloatArray = np.ones(len(self.indices))
        if "photo_indices" in dataset.metadata:
            is_unrotated = np.isin(self.indices, dataset.metadata["photo_indices"])
            weights = compute_sampling_weights(yaws[self.indices], is_unrotated, pose_bin)
        self._index_sampler = WeightedSampler(weights)

    def sample_index(self, rng: np.random.Generator) -> int:
        """Draws the index of a record in `dataset`."""
        return int(self.indices[self._index_sampler.sample_index(rng)])

    def sample_record(self, rng: np.random.Generator, *, index: int | None = None) -> PosedSample:
        """Returns a random record, or the one at `index`, randomly flipped."""
        sample = PosedSample.from_record(self.dataset[self.sample_index(rng) if index is None else index])
        flip = abs(sample.pose.yaw) < self._flip_yaw_limit and rng.random() < 0.5
        return sample.flip(self.markup) if flip else sample


def compute_sampling_weights(yaws: FloatArray, is_unrotated: NDArray[np.bool_], pose_bin: PoseBin) -> FloatArray:
    """Returns each view's probability. `yaws` are in degrees.

    The four ranges of yaw are equally likely. Unless `pose_bin` is a profile bin, which has almost no photos, a fixed
    fraction of the samples goes to the unrotated photos instead.
    """
    range_indices = np.searchsorted([yaw_range.min_yaw for yaw_range in list_pose_bins(7)], np.abs(yaws), "right")
    weights: FloatArray = 1 / np.bincount(range_indices)[range_indices]
    weights /= weights.sum()
    if pose_bin.min_yaw >= PROFILE_YAW or not is_unrotated.any():
        return weights
    unrotated_weights = is_unrotated * compute_yaw_weights(yaws / _YAW_AT_MAX_WEIGHT, max_weight=_MAX_YAW_WEIGHT)
    return np.asarray(
        (1 - _UNROTATED_FRACTION) * weights + _UNROTATED_FRACTION * unrotated_weights / unrotated_weights.sum()
    )


class PosedCropSampler(PoseBinSampler):
    """Samples the crops that a detector might give for randomly rolled faces."""

    def sample_with_matrix(
        self, rng: np.random.Generator, *, corrupt: bool = True, index: int | None = None
    ) -> tuple[PosedSample, FloatArray]:
        """Returns a random record, or the one at `index`, and the matrix from a jittered crop's pixels to its image's.

        Without `corrupt`, the image is not corrupted, and the jitter is BOX_JITTER in place of the training mixture.
        """
        sample = self.sample_record(rng, index=index)
        if corrupt:
            sample = self._apply_corruptions(sample, rng)
        jitter = (_TRAINING_JITTER if corrupt else BOX_JITTER).sample(rng)
        # The roll comes first, because a detector's box bounds the face as it appears after the roll.
        roi = jitter._replace(roll=0.0).apply(self._get_face_roi(sample, jitter.roll))
        return sample, roi.get_matrix(CROP_SIZE, stretch=math.exp(rng.normal(0, 0.03)))

    def sample_crop(
        self,
        rng: np.random.Generator,
        *,
        corrupt: bool = True,
        index: int | None = None,
        local_window_probability: float = 0.0,
    ) -> PosedSample:
        """Returns the crop of `sample_with_matrix` or, with `local_window_probability`, one of its local windows."""
        sample, matrix = self.sample_with_matrix(rng, corrupt=corrupt, index=index)
        if rng.random() < local_window_probability:
            matrix = compose_affine(matrix, rng.choice(get_sample_windows(sample)))
        return sample.to_crop(ImagePyramid(sample.image).warp(matrix, CROP_SIZE, CROP_SIZE), matrix)

    def _apply_corruptions(self, sample: PosedSample, rng: np.random.Generator) -> PosedSample:
        image, points = sample.image, sample.points
        if len(points) == IBUG68.point_count and rng.random() < _ELASTIC_PROBABILITY:
            image, points = apply_elastic_deformation(image, points, rng, displacement_std=_ELASTIC_STD)
        if rng.random() < 0.3:
            image, border = image.copy(), len(image) // 6
            paste_occluder(image[border:-border, border:-border], self.dataset, rng)
        image = apply_photometric_jitter(image, rng, max_blur_sigma=_MAX_BLUR_SIGMA)
        return replace(sample, image=image, points=points)

    def _get_face_roi(self, sample: PosedSample, angle: float) -> RotatedRoi:
        """Returns the ROI around the face's box, in axes that are rotated by `angle` radians."""
        rotation = create_rotation_matrix(angle)
        if face_size := self.dataset.metadata.get("face_size"):  # the markup has too few points to define a box
            box = create_box(np.full(2, (len(sample.image) - 1) / 2) @ rotation, np.full(2, face_size))
        else:
            box = get_bounding_box(sample.points @ rotation)
        roi = RotatedRoi.from_box(box, CROP_MARGIN)
        x, y = (rotation @ (roi.x, roi.y)).tolist()
        return RotatedRoi(x, y, roi.side, angle)


def get_sample_windows(sample: PosedSample) -> list[FloatArray]:
    """Returns the matrices of the local windows that suit the sample's yaw."""
    return get_local_windows(MENPO39 if sample.pose.yaw > PROFILE_YAW else IBUG68, CROP_SIZE)


def draw_target_contours(sample: PosedSample, markup: Markup) -> ImageArray:
    """Returns a map of the image's shape that is 1 on the segments between visible points, and 0 elsewhere."""
    sample, canvas = sample.to_markup(markup), np.zeros_like(sample.image)
    segments = np.rint(sample.points[markup.get_visible_segments(sample.visible)] * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(canvas, list(segments), False, (255,), 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    return (canvas > 127).astype(np.uint8)
