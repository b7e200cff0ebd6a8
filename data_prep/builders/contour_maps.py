"""The MDN's training data. It is precomputed, as a CDN's forward pass takes longer than an MDN's training step.

data_prep.formats.contour_sample describes the records.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.datasets.annotations import LabelledFace, read_grey_image
from data_prep.formats.contour_sample import create_mdn_input
from data_prep.formats.lmdb_dataset import LmdbDataset, Record, build_lmdb_if_stale
from data_prep.formats.lmdb_metadata import LmdbMetadata
from data_prep.formats.posed_sample import PosedSample
from data_prep.parallel import map_in_processes
from data_prep.samplers.pose import CROP_SETTINGS, CROP_SIZE, PosedCropSampler, get_sample_windows
from edgemark.backends import Net
from edgemark.geometry.head_pose import Pose
from edgemark.markups.markup import Markup
from edgemark.markups.pose_bins import PoseBin
from edgemark.models.contours import ContourCrop, predict_contour_maps
from edgemark.models.multi_stage import MAX_BATCH_SIZE
from edgemark.parallel import map_in_threads
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi

_FRONTAL_SIZE, _FRONTAL_MARGIN = 160, 1.8

_Loader = Callable[[Path], Net[Any]]
_RecordFactory = Callable[[range], list[Record]]  # creates the records with the given indices


def build_frontal_lmdb(faces: Sequence[LabelledFace], markup: Markup, path: Path) -> None:
    """Stores faces without pose labels as frontal PosedSamples. Every box maps to the same square of its image."""

    def create_record(face: LabelledFace) -> Record:
        matrix = RotatedRoi.from_box(face.box, _FRONTAL_MARGIN).get_matrix(_FRONTAL_SIZE)
        sample = PosedSample(read_grey_image(face.image), face.points, np.ones(markup.point_count, bool), Pose(0, 0))
        return sample.to_crop(ImagePyramid(sample.image).warp(matrix, _FRONTAL_SIZE, _FRONTAL_SIZE), matrix).to_record()

    metadata = LmdbMetadata(markup=markup.name, faces=len(faces), face_size=_FRONTAL_SIZE / _FRONTAL_MARGIN)
    sources = [source for face in faces for source in (face.image, face.points, face.box)]
    build_lmdb_if_stale(path, map_in_threads(create_record, faces), metadata, sources)


def build_contour_map_lmdb(
    views: LmdbDataset,
    path: Path,
    *,
    pose_bin: PoseBin,
    crop_count: int | None,
    cdn_path: Path | None,
    load: _Loader,
    corrupt: bool = True,
) -> None:
    """Stores `crop_count` random crops, or else one crop of each view, with the CDN's contour maps.

    Every second map uses local windows, so that one MDN works with and without them. A crop is corrupted before the
    CDN sees it, or the MDN would learn that the map is reliable where the image is degraded. Without `cdn_path`, the
    maps are blank. `load` runs in worker processes, so it must be picklable.
    """
    create_factory = partial(
        _create_contour_map_factory, views.path, pose_bin, cdn_path, load, is_random=bool(crop_count), corrupt=corrupt
    )
    metadata = LmdbMetadata(
        markup=views.metadata["markup"],
        faces=views.metadata["faces"],
        views=views.metadata["digest"],
        cell=pose_bin.name,
        draws=crop_count,
        spoilt=corrupt,
    )
    records = _generate_records(create_factory, crop_count or len(views))
    build_lmdb_if_stale(path, records, metadata, [*CROP_SETTINGS, *([cdn_path] if cdn_path else [])])


def build_feature_lmdb(maps: LmdbDataset, path: Path, *, mdn_path: Path, load: _Loader) -> None:
    """Stores the MDN's fc4 for each record of a contour map LMDB. `load` must be picklable."""
    metadata = LmdbMetadata(markup=maps.metadata["markup"], faces=maps.metadata["faces"], maps=maps.metadata["digest"])
    records = _generate_records(partial(_create_feature_factory, maps.path, mdn_path, load), len(maps))
    build_lmdb_if_stale(path, records, metadata, [mdn_path])


def _generate_records(create_factory: Callable[[], _RecordFactory], count: int) -> Iterator[Record]:
    batches = (range(count)[start : start + MAX_BATCH_SIZE] for start in range(0, count, MAX_BATCH_SIZE))
    return itertools.chain.from_iterable(map_in_processes(create_factory, batches))


def _create_contour_map_factory(
    views_path: Path, pose_bin: PoseBin, cdn_path: Path | None, load: _Loader, *, is_random: bool, corrupt: bool
) -> _RecordFactory:
    sampler, cdn = PosedCropSampler(LmdbDataset(views_path), pose_bin), load(cdn_path) if cdn_path else None

    def sample_crop(index: int) -> tuple[PosedSample, ContourCrop]:
        rng = np.random.default_rng([corrupt, index])
        sample, matrix = sampler.sample_with_matrix(rng, corrupt=corrupt, index=None if is_random else index)
        return sample, ContourCrop(ImagePyramid(sample.image), matrix, get_sample_windows(sample) if index % 2 else [])

    def create_records(indices: range) -> list[Record]:
        samples, crops = zip(*map(sample_crop, indices), strict=True)
        probabilities = predict_contour_maps(cdn, crops) if cdn else np.zeros((len(crops), CROP_SIZE, CROP_SIZE))
        contour_maps = np.rint(255 * probabilities).astype(np.uint8)
        return [
            sample.to_crop(np.vstack([pyramid.warp(matrix, CROP_SIZE, CROP_SIZE), contour_map]), matrix).to_record()
            for sample, (pyramid, matrix, _), contour_map in zip(samples, crops, contour_maps, strict=True)
        ]

    return create_records


def _create_feature_factory(maps_path: Path, mdn_path: Path, load: _Loader) -> _RecordFactory:
    maps, mdn = LmdbDataset(maps_path), load(mdn_path)

    def create_records(indices: range) -> list[Record]:
        records = [maps[index] for index in indices]
        _, features = mdn(np.array([create_mdn_input(*np.split(image, 2)) for image, _ in records]))
        return [
            Record(image[CROP_SIZE:], np.concatenate([feature_vector, labels.ravel()])[None])
            for (image, labels), feature_vector in zip(records, features, strict=True)
        ]

    return create_records
