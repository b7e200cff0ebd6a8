"""COFW (Burgos-Artizzu et al.): the official MATLAB files, or directories of images, .pts files and boxes.csv."""

from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

from data_prep.datasets.annotations import LabelledFace, is_validation_image
from data_prep.datasets.downloads import Download
from data_prep.formats.boxes_csv import read_boxes
from data_prep.formats.pts import read_points
from edgemark.errors import EdgemarkError
from edgemark.geometry.boxes import get_box_extent
from edgemark.markups.builtin import COFW29

DIRECTORY = "cofw"
DOWNLOAD = Download(
    archive="COFW.zip",
    content="common/xpburgos/behavior/code/pose",
    directory=DIRECTORY,
    markers=("COFW_*.mat", "train", "test"),
)
# The training faces before this number are from LFPW. Unlike the test faces they are seldom occluded, and many are
# duplicates, so validation faces are taken only from this number on.
FIRST_OCCLUDED = 846
_VALIDATION_ONE_IN = 5
_VARIABLE_SUFFIXES = {"train": "Tr", "test": "T"}


def read_cofw(data_directory: Path, split: str) -> list[LabelledFace]:
    """Reads the split "train", "validation" (held out from the official training set) or "test"."""
    subset = {"train": "train", "validation": "train", "test": "test"}[split]

    def is_in_split(number: int) -> bool:
        image_id = _get_image_id(subset, number)
        is_validation = number >= FIRST_OCCLUDED and is_validation_image(image_id, one_in=_VALIDATION_ONE_IN)
        return split == "test" or is_validation == (split == "validation")

    root = DOWNLOAD.find_directory(data_directory)
    if (matlab_path := root / f"COFW_{subset}.mat").exists():
        return _read_matlab(matlab_path, subset, is_in_split)
    if (directory := root / subset).is_dir():
        return _read_directory(directory, subset, is_in_split)
    raise EdgemarkError(f"{matlab_path}: does not exist, nor does {directory}. `make data` says where to get COFW")


def is_in_occluded_subset(face: LabelledFace) -> bool:
    """Returns whether a training face is one of COFW's occluded faces, as opposed to one from LFPW."""
    return face.image_id >= _get_image_id("train", FIRST_OCCLUDED)


def _get_image_id(subset: str, number: int) -> str:
    """`number` is the face's 1-based row in the official file."""
    return f"cofw/{subset}/{number:04}"


def _read_matlab(path: Path, subset: str, is_in_split: Callable[[int], bool]) -> list[LabelledFace]:
    """Reads an official file, in which coordinates are 1-based and each array's axes are reversed.

    A row of `phis` is every x, every y, then the occlusion flags. A row of `bboxes` is x, y, width, height.
    """
    suffix = _VARIABLE_SUFFIXES[subset]
    try:
        with h5py.File(path) as file:
            images, shapes, boxes = (file[name + suffix][()].T for name in ("Is", "phis", "bboxes"))
            shapes = shapes.astype(float).reshape(len(shapes), 3, COFW29.point_count)[:, :2].swapaxes(1, 2) - 1
            boxes = boxes.astype(float).reshape(len(shapes), 2, 2).cumsum(axis=1).reshape(-1, 4) - 1
            is_finite = np.isfinite(shapes).all(axis=(1, 2)) & np.isfinite(boxes).all(axis=1)
            if not (is_valid := is_finite & (get_box_extent(boxes) > 0).all(axis=1)).all():
                raise EdgemarkError(f"{path}, face {is_valid.argmin() + 1}: expected finite points and a non-empty box")
            return [
                LabelledFace(np.ascontiguousarray(file[image][()].T), subset, _get_image_id(subset, number), shape, box)
                for number, (image, shape, box) in enumerate(zip(images.flat, shapes, boxes, strict=True), 1)
                if is_in_split(number)
            ]
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise EdgemarkError(f"{path}: cannot be read as COFW's MATLAB v7.3 file: {error}") from error


def _read_directory(directory: Path, subset: str, is_in_split: Callable[[int], bool]) -> list[LabelledFace]:
    boxes_path = directory / "boxes.csv"
    boxes = read_boxes(boxes_path)
    if unlisted := {path.stem for path in directory.glob("[!.]*.pts")} - {Path(name).stem for name in boxes}:
        raise EdgemarkError(f"{directory / min(unlisted)}.pts: no box for it in {boxes_path}")
    faces = []
    for name, (box, *duplicates) in sorted(boxes.items()):
        image_path = directory / name
        if duplicates or not image_path.stem.isdecimal():
            raise EdgemarkError(f"{boxes_path}: {name} must be listed once, and named by its number, like 0001.jpg")
        if not image_path.is_file():
            raise EdgemarkError(f"{image_path}: listed in boxes.csv, but does not exist")
        if is_in_split(number := int(image_path.stem)):
            points = read_points(image_path.with_suffix(".pts"), COFW29)
            faces.append(LabelledFace(image_path, subset, _get_image_id(subset, number), points, np.array(box)))
    return faces
