"""The official 300W-LP (Zhu et al.), converted to an LMDB that can replace the one from `profiled_views`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from data_prep.datasets.annotations import LabelledFace, read_grey_image
from data_prep.datasets.downloads import Download
from data_prep.formats.lmdb_dataset import build_lmdb_if_stale
from data_prep.formats.lmdb_metadata import LmdbMetadata
from data_prep.formats.matlab import read_tables
from data_prep.formats.posed_sample import PosedSample
from data_prep.profiling.depth_image import FACE_WIDTH
from data_prep.profiling.fitting import fit_head
from data_prep.profiling.morphable_model import MorphableModel
from data_prep.profiling.renderer import VIEW_SIZE
from edgemark.errors import EdgemarkError
from edgemark.geometry.boxes import get_bounding_box
from edgemark.markups.builtin import IBUG68
from edgemark.parallel import map_in_threads
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi

DIRECTORY = "300W_LP"
_SOURCES = ("AFW", "HELEN", "IBUG", "LFPW")
DOWNLOAD = Download(archive="300W-LP.zip", content=DIRECTORY, directory=DIRECTORY, markers=("landmarks", *_SOURCES))
_LABEL_SUFFIX = "_pts.mat"


def find_label_files(data_directory: Path, faces: Sequence[LabelledFace]) -> list[Path]:
    """Returns the label files of these 300-W faces' views, so that the splits match. Flipped copies are excluded."""
    directory, paths_by_face = DOWNLOAD.find_directory(data_directory) / "landmarks", defaultdict(list)
    for source in {_get_source_name(face) for face in faces}:
        for path in _list_label_files(directory, source):
            paths_by_face[path.name.removesuffix(_LABEL_SUFFIX).rpartition("_")[0].replace(" ", "")].append(path)
    if not (paths := [path for face in faces for path in paths_by_face[_get_face_name(face)]]):
        raise EdgemarkError(
            f"{directory}: has no view of these {len(faces)} faces. Complete {DIRECTORY}, or remove it to render them"
        )
    return paths


def count_views(data_directory: Path) -> int:
    """Returns the number of labelled views, without the flipped copies. A missing image is an EdgemarkError."""
    directory = DOWNLOAD.find_directory(data_directory) / "landmarks"
    if not (label_paths := [path for source in _SOURCES for path in _list_label_files(directory, source)]):
        raise EdgemarkError(f"{directory}: has no {_LABEL_SUFFIX} files")
    for label_path in label_paths:
        if not (image_path := _get_image_path(label_path)).is_file():
            raise EdgemarkError(f"{image_path}: labelled by {label_path}, but does not exist")
    return len(label_paths)


def read_posed_sample(model: MorphableModel, label_path: Path) -> PosedSample:
    """Reads a view at the scale of `render_view`, flipped to a positive yaw. 300W-LP has no visibility labels."""
    points = read_tables(label_path, pts_2d=(IBUG68.point_count, 2))[0] - 1
    image = read_grey_image(_get_image_path(label_path))
    view = PosedSample(image, points, np.ones(len(points), bool), fit_head(model, points).pose)
    matrix = RotatedRoi.from_box(get_bounding_box(points), VIEW_SIZE / FACE_WIDTH).get_matrix(VIEW_SIZE)
    view = view.to_crop(ImagePyramid(image).warp(matrix, VIEW_SIZE, VIEW_SIZE), matrix)
    return view.flip(IBUG68) if view.pose.yaw < 0 else view


def build_official_300w_lp_lmdb(
    model: MorphableModel, data_directory: Path, faces: Sequence[LabelledFace], path: Path
) -> None:
    """Stores the official views of `faces`, with poses from fitting `model` to their points."""
    label_paths = find_label_files(data_directory, faces)
    unrotated_indices = [index for index, file in enumerate(label_paths) if file.name.endswith(f"_0{_LABEL_SUFFIX}")]
    metadata = LmdbMetadata(
        markup=IBUG68.name, faces=len(faces), views_by="Zhu et al.", photo_indices=unrotated_indices
    )
    records = map_in_threads(lambda label_path: read_posed_sample(model, label_path).to_record(), label_paths)
    build_lmdb_if_stale(path, records, metadata, [*label_paths, *map(_get_image_path, label_paths)])


def _list_label_files(directory: Path, source: str) -> list[Path]:
    return sorted((directory / source).glob(f"{source}_*{_LABEL_SUFFIX}"))


def _get_image_path(label_path: Path) -> Path:
    return label_path.parents[2] / label_path.parent.name / f"{label_path.name.removesuffix(_LABEL_SUFFIX)}.jpg"


def _get_source_name(face: LabelledFace) -> str:
    return face.subset.partition("/")[0].upper()


def _get_face_name(face: LabelledFace) -> str:
    assert isinstance(face.image, Path)
    stem = face.image.stem.replace(" ", "")
    if face.subset.startswith("lfpw"):  # as in LFPW_image_train_0001
        stem = stem.replace("_", "_train_" if "train" in face.subset else "_test_", 1)
    return f"{_get_source_name(face)}_{stem}"
