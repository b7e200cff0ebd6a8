"""The three augmentation stages of the SDN paper's section 3.2, each as an LMDB of precomputed crops."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_prep.datasets.annotations import LabelledFace, read_grey_image
from data_prep.formats.lmdb_dataset import Record, build_lmdb_if_stale
from data_prep.formats.lmdb_metadata import LmdbMetadata
from edgemark.errors import EdgemarkError
from edgemark.geometry.affine import create_rotation_matrix, invert_affine, transform_points
from edgemark.geometry.boxes import get_box_size
from edgemark.markups.markup import Markup
from edgemark.parallel import map_in_threads
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi

CROP_SIZE = 64


class StageCrop(NamedTuple):
    """The geometry of one crop of a face. Its horizontal flip is stored too."""

    roi: RotatedRoi
    stretch: float


@dataclass(frozen=True, kw_only=True)
class AugmentationStage:
    """A grid of crops around the data set's box: one per combination of angle, expansion and stretch."""

    degrees: Sequence[int]
    expansions: Sequence[float] = (0.0,)  # added to the crop's width and height, in inter-pupil distances
    stretches: Sequence[float] = (1.0,)  # multiplies the crop's width, and divides its height
    margin: float = 1.0  # the crop's side over the box's, before any expansion
    discard_truncated: bool = True  # whether to discard a crop that does not contain every point

    def list_crops(self, face: LabelledFace, markup: Markup) -> list[StageCrop]:
        """Returns the face's crops that are not discarded."""
        x, y, side, _ = RotatedRoi.from_box(face.box, self.margin)
        pupil_distance = float(markup.compute_normaliser(face.points, "inter_pupil"))
        crops = []
        for angle in map(math.radians, self.degrees):
            width, height = (2 * np.abs((face.points - (x, y)) @ create_rotation_matrix(angle)).max(axis=0)).tolist()
            for expansion, stretch in itertools.product(self.expansions, self.stretches):
                roi = RotatedRoi(x, y, side + expansion * pupil_distance, angle)
                if not self.discard_truncated or max(width / stretch, height * stretch) <= roi.side:
                    crops.append(StageCrop(roi, stretch))
        return crops


STAGE_1 = AugmentationStage(degrees=range(-50, 51, 3), expansions=(0.1, 0.2, 0.3, 0.4, 0.5))
STAGE_2 = AugmentationStage(degrees=range(-20, 21, 5), expansions=(0.1, 0.2, 0.3), stretches=(1 / 1.05, 1.0, 1.05))
# For the hard faces. The recipe sets `margin` to that of the model which selected them.
STAGE_3 = AugmentationStage(degrees=range(-10, 11, 2), discard_truncated=False)


def build_stage_lmdb(
    stage: AugmentationStage,
    faces: Sequence[LabelledFace],
    markup: Markup,
    path: Path,
    *,
    extra_metadata: LmdbMetadata | None = None,
) -> None:
    """Stores each of the stage's crops and its flip, with their points.

    The metadata has the crops' median margin for use at test time, when the inter-pupil distance is unknown.
    """
    face_crops = [(face, crops) for face in faces if (crops := stage.list_crops(face, markup))]
    if not face_crops:
        raise EdgemarkError(f"{path}: there is nothing to train on, as this stage keeps no crop of {len(faces)} faces")
    tables = [np.array([(*crop.roi, crop.stretch) for crop in crops]) for _, crops in face_crops]
    margins = [table[:, 2] / get_box_size(face.box) for table, (face, _) in zip(tables, face_crops, strict=True)]
    metadata = LmdbMetadata(
        markup=markup.name,
        size=CROP_SIZE,
        margin=round(float(np.median(np.concatenate(margins))), 3),
        faces=len(face_crops),
        candidates=2 * len(faces) * len(stage.degrees) * len(stage.expansions) * len(stage.stretches),
    )
    metadata.update(extra_metadata or {})
    records = itertools.chain.from_iterable(map_in_threads(lambda pair: _create_records(*pair, markup), face_crops))
    sources = [*tables, *(source for face, _ in face_crops for source in (face.image, face.points))]
    build_lmdb_if_stale(path, records, metadata, sources)


def _create_records(face: LabelledFace, crops: Sequence[StageCrop], markup: Markup) -> list[Record]:
    pyramid, records = ImagePyramid(read_grey_image(face.image)), []
    for roi, stretch in crops:
        matrix = roi.get_matrix(CROP_SIZE, stretch=stretch)
        crop, points = pyramid.warp(matrix, CROP_SIZE, CROP_SIZE), transform_points(invert_affine(matrix), face.points)
        records += [Record(crop, points), Record(crop[:, ::-1], markup.flip_points(points, CROP_SIZE))]
    return records
