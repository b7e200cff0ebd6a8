"""AFW's detection test set (Zhu and Ramanan): a directory of images, with the official anno.mat or a boxes.csv."""

from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np

from data_prep.datasets.annotations import DetectionSample
from data_prep.datasets.downloads import Download
from data_prep.formats.boxes_csv import read_boxes
from edgemark.errors import EdgemarkError

DIRECTORY = "afw_detection"
_CSV_FILE, _MATLAB_FILE = "boxes.csv", "anno.mat"
DOWNLOAD = Download(archive="AFW.zip", content="testimages", directory=DIRECTORY, markers=(_CSV_FILE, _MATLAB_FILE))


def read_afw(data_directory: Path) -> list[DetectionSample]:
    """Reads every image in the directory. An unlisted one has no annotated face. boxes.csv overrides anno.mat."""
    directory = DOWNLOAD.find_directory(data_directory)
    if (label_path := directory / _CSV_FILE).exists():
        boxes = read_boxes(label_path)
    elif (label_path := directory / _MATLAB_FILE).exists():
        boxes = _read_matlab_boxes(label_path)
    else:
        raise EdgemarkError(f"{directory}: has no {_MATLAB_FILE} or {_CSV_FILE}. `make data` says where to get AFW")
    image_paths = {path.name: path for path in sorted(directory.glob("[!.]*.jpg"))}
    if missing := boxes.keys() - image_paths.keys():
        raise EdgemarkError(f"{directory / min(missing)}: listed in {label_path.name}, but does not exist")
    tables = {name: np.array(boxes.get(name, [])).reshape(-1, 4) for name in image_paths}
    return [DetectionSample(image_paths[name], table, np.ones(len(table), bool)) for name, table in tables.items()]


def _read_matlab_boxes(path: Path) -> dict[str, list[list[float]]]:
    """Reads the official file, in which coordinates are 1-based and each array's axes are reversed.

    A row of the cell array `anno` starts with an image's name and a cell array of its boxes, each [x1 y1; x2 y2].
    """
    boxes = defaultdict[str, list[list[float]]](list)
    try:
        with h5py.File(path) as file:
            for name_reference, faces_reference, *_ in file["anno"][()].T:
                name = "".join(map(chr, file[name_reference][()].flat))
                faces = file[faces_reference]
                for reference in () if faces.attrs.get("MATLAB_empty") else faces[()].flat:
                    x1, y1, x2, y2 = box = (file[reference][()].T.astype(float).ravel() - 1).tolist()
                    if not (np.isfinite(box).all() and x1 < x2 and y1 < y2):
                        raise EdgemarkError(f"{path}, image {name}: expected finite x1 < x2 and y1 < y2, found {box}")
                    boxes[name].append(box)
    except (OSError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise EdgemarkError(f"{path}: cannot be read as AFW's MATLAB v7.3 file: {error}") from error
    return boxes
