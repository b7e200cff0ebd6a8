"""A public-domain portrait at any size, for the benchmark and the README."""

import math
from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np

from edgemark.arrays import ImageArray
from edgemark.io.image.reader import read_image
from tools.common.system_info import ROOT

_FACE_CENTRE = (225, 120)
_PERIOD = 60  # of the head's motion, in frames
_read_cached_image = cache(read_image)


def render_portrait(width: int, height: int, *, zoom: float = 1, shift: float = 0, degrees: float = 0) -> ImageArray:
    """Renders the demo image's head, `shift` pixels right of centre. At zoom 1, the face is 0.4 of the height."""
    matrix = cv2.getRotationMatrix2D(_FACE_CENTRE, degrees, zoom * height / 256)
    matrix[:, 2] += np.subtract((width / 2 + shift, height / 2), _FACE_CENTRE)
    image = _read_cached_image(ROOT / "docs" / "astronaut.jpg")
    return np.asarray(cv2.warpAffine(image, matrix, (width, height), flags=cv2.INTER_CUBIC), np.uint8)


def render_portrait_frames(width: int, height: int, *, count: int) -> Iterator[ImageArray]:
    """Renders frames in which the head oscillates by ±10% of the height and ±10°, with noise of 4 grey levels."""
    grey_noise = np.random.default_rng(0).normal(0, 4, (height + _PERIOD, width, 1))
    noise = grey_noise.round().astype(np.int16).repeat(3, axis=2)
    for index in range(count):
        offset, noise_row = math.sin(2 * math.pi * index / _PERIOD), index * 7 % _PERIOD
        frame = render_portrait(width, height, shift=offset * height / 10, degrees=offset * 10)
        yield np.asarray(cv2.add(frame, noise[noise_row : noise_row + height], dtype=cv2.CV_8U), np.uint8)
