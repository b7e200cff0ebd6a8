"""Selects the frames of a file that are pages, as opposed to previews, layers or auxiliary maps."""

import itertools
from collections.abc import Iterator
from typing import IO, Any

from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2

_LAYERED_FORMATS = ("PSD",)
_BIG_TIFF_VERSION = 43
_REDUCED_OR_MASK_BITS = 0b101  # of TIFF's NewSubfileType
_REDUCED_SUBFILE_TYPE = 2  # of TIFF's deprecated SubfileType


def seek_pages(image: Image.Image) -> Iterator[None]:
    """Seeks a newly opened `image` to each page in order, without decoding it. There is at least one."""
    if image.format == "TIFF":
        yield from _seek_tiff_pages(image)
    elif image.format == "MPO":
        yield from _seek_mpo_pages(image)
    else:
        yield
        if image.format == "GIF":
            yield from _seek_later_gif_frames(image)
        elif image.format not in _LAYERED_FORMATS:
            primary_index = image.tell()  # a HEIF file opens at its primary image, which can have any index
            for index in range(getattr(image, "n_frames", 1)):
                if index != primary_index:
                    image.seek(index)
                    yield


def _seek_later_gif_frames(image: Image.Image) -> Iterator[None]:
    """Seeks until the end of the file, as a GIF's header has no frame count."""
    for index in itertools.count(1):
        try:
            image.seek(index)
        except EOFError:
            return
        yield


def _seek_tiff_pages(image: Any) -> Iterator[None]:
    has_page = False
    for index, directory in enumerate(_read_tiff_directories(image.fp)):
        new_type, old_type = map(directory.get, (ExifTags.Base.NewSubfileType, ExifTags.Base.SubfileType))
        if not (isinstance(new_type, int) and new_type & _REDUCED_OR_MASK_BITS) and old_type != _REDUCED_SUBFILE_TYPE:
            has_page = True
            image.seek(index)
            yield
    if not has_page:
        yield


def _read_tiff_directories(file: IO[bytes]) -> Iterator[ImageFileDirectory_v2]:
    """Parses the directories without Image.seek, which fails on a mask's pixel format."""
    file.seek(0)
    header = file.read(16)
    directory = ImageFileDirectory_v2(header if is_big_tiff(header) else header[:8])
    seen_offsets = {0}
    while directory.next not in seen_offsets:
        seen_offsets.add(file.seek(directory.next))
        directory.load(file)
        yield directory


def is_big_tiff(header: bytes) -> bool:
    """Returns whether the header of a TIFF file, in either byte order, has BigTIFF's version number."""
    return _BIG_TIFF_VERSION in header[2:4]


def _seek_mpo_pages(image: Any) -> Iterator[None]:
    """Skips gain and depth maps, by size and mode. Their type is "Undefined", like that of frames saved by Pillow."""
    primary_layout = image.size, image.mode
    yield
    for index, entry in enumerate(image.mpinfo[0xB002][1:], 1):
        image_type = entry["Attribute"]["MPType"]
        if image_type.startswith("Multi-Frame"):
            image.seek(index)
            yield
        elif image_type == "Undefined":
            try:
                image.seek(index)
            except (OSError, SyntaxError, ValueError):  # editors drop appended images and keep their index
                continue
            if (image.size, image.mode) == primary_layout:
                yield
