"""The types that the data set readers return, and the validation split."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgemark.arrays import FloatArray, ImageArray
from edgemark.io.image.reader import read_image
from edgemark.transforms.downsampling import convert_to_grey


@dataclass(frozen=True)
class LabelledFace:
    """One face with its landmarks and box, in 0-based image coordinates."""

    image: Path | ImageArray  # an array if the data set keeps all its images in one file
    subset: str
    image_id: str  # equal for all the faces that come from one source image
    points: FloatArray  # (K, 2)
    box: FloatArray  # x1, y1, x2, y2, from the data set's detector


@dataclass(frozen=True)
class DetectionSample:
    """An image with the boxes of all its faces."""

    image: Path
    boxes: FloatArray  # (N, 4)
    valid: NDArray[np.bool_]  # (N,); training and scoring ignore the other boxes


def is_validation_image(image_id: str, *, one_in: int = 12) -> bool:
    """Returns whether a training image is held out. Only its ID decides, so all copies of a data set split alike."""
    return zlib.crc32(image_id.encode()) % one_in == 0


def read_grey_image(image: Path | ImageArray) -> ImageArray:
    """Reads a data set's image in greyscale. The EXIF orientation is ignored, as labels refer to the stored pixels."""
    return convert_to_grey(read_image(image, upright=False))
