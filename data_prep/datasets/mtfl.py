"""MTFL (Zhang et al.), in its official layout."""

import re
from pathlib import Path, PurePosixPath

import numpy as np

from data_prep.datasets.annotations import LabelledFace, is_validation_image
from data_prep.datasets.downloads import Download
from data_prep.formats.text import Line, read_lines
from edgemark.errors import EdgemarkError
from edgemark.geometry.boxes import create_box
from edgemark.markups.builtin import MTFL5

DIRECTORY, LIST_FILE = "mtfl", "training.txt"
DOWNLOAD = Download(archive="MTFL.zip", content="", directory=DIRECTORY, markers=(LIST_FILE, "lfw_5590", "net_7876"))
_ATTRIBUTE_COUNT = 4
_FIELD_COUNT = 2 * MTFL5.point_count + _ATTRIBUTE_COUNT  # after the image's path
_TEST_DUPLICATES = {"1381"}  # iBUG's image_033
# The bounding box of 68 points, as measured on 300-W: its side, and how far its centre is below the five points' mean.
# The unit is the five points' RMS distance from their mean.
_BOX_SIDE, _BOX_OFFSET_Y = 3.56, 0.25


def read_mtfl(data_directory: Path, split: str) -> list[LabelledFace]:
    """Reads the split "train" or "validation". MTFL has no boxes, so they are derived from the points."""
    is_validation = {"train": False, "validation": True}[split]
    path = get_list_path(data_directory)
    faces = [
        face
        for face in map(_parse_face, read_lines(path))
        if face.image_id not in _TEST_DUPLICATES and is_validation_image(face.image_id) == is_validation
    ]
    if not faces:
        raise EdgemarkError(f"{path}: has no face in the {split} split. `make data` says where to get all of MTFL")
    return faces


def get_list_path(data_directory: Path) -> Path:
    """Returns the path of the official training set's label file."""
    return DOWNLOAD.find_directory(data_directory) / LIST_FILE


def _parse_face(line: Line) -> LabelledFace:
    name, *fields = line.text.rsplit(maxsplit=_FIELD_COUNT)
    points = np.reshape(line.parse_numbers(_FIELD_COUNT, fields)[:-_ATTRIBUTE_COUNT], (2, -1)).T - 1
    relative_path = PurePosixPath(name.replace("\\", "/"))
    if not (image_path := line.path.parent / relative_path).is_file():
        raise line.make_error("expected the path of an existing image")
    if not (radius := np.sqrt(points.var(axis=0).sum())):
        raise line.make_error("expected points that differ")
    box = create_box(points.mean(axis=0) + np.array([0, _BOX_OFFSET_Y * radius]), np.full(2, _BOX_SIDE * radius))
    # A file name is an optional rotation angle, the source image's number (in LFW, a person's name), then counters.
    image_id = re.sub(r"^_-?\d+_|(_\d+)+$", "", relative_path.stem)
    return LabelledFace(image_path, str(relative_path.parent), image_id, points, box)
