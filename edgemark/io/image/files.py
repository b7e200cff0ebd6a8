"""Opening an image file with Pillow, and iterating over its pages."""

import io
import itertools
import os
import struct
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeVar

from PIL import Image, ImageFile, UnidentifiedImageError
from pillow_heif import register_heif_opener

from edgemark.errors import EdgemarkError, UnknownImageFormatError
from edgemark.io.image.metadata import METADATA_STRIPPERS
from edgemark.io.image.pages import seek_pages

register_heif_opener()

ImageSource = str | os.PathLike[str] | bytes
ResultT = TypeVar("ResultT")
_UNDECODABLE_FORMATS = ("EPS", "MPEG")  # Pillow runs Ghostscript for EPS, and reads only the header of MPEG
_SIGNATURE_SIZE = 16
_SHORT_SIGNATURE_FORMATS = ("BMP", "CUR", "DIB", "FLI", "GBR", "ICO", "PCX", "PPM", "SGI")  # other files match these
_UNKNOWN_FORMAT = "not an image in a known format"


def get_decodable_formats() -> set[str]:
    """Returns Pillow's names of the formats whose pixels it can decode."""
    Image.init()
    # Pillow opens MPO with its JPEG plugin.
    return {"MPO", *(name for name, (factory, _) in Image.OPEN.items() if _is_decodable(name, factory))}


def map_pages(source: ImageSource, function: Callable[[Image.Image], ResultT]) -> Generator[ResultT, None, None]:
    """Calls `function` on each page. After a failure, it retries from that page without the file's metadata."""
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as source_file:
        file = source_file if source_file.seekable() else io.BytesIO(source_file.read())
        page_count = 0
        try:
            for result in _map_file_pages(file, function):
                yield result
                page_count += 1
        except (EdgemarkError, MemoryError, Image.DecompressionBombError):
            raise
        except Exception:  # Pillow raises many types on damaged metadata
            strip_metadata = METADATA_STRIPPERS.get(_match_signature(file))
            if strip_metadata is None:
                raise
            file.seek(0)
            content, exif = strip_metadata(file.read())
            has_retried_page = False
            for result in _map_file_pages(io.BytesIO(content), function, page_count, exif):
                has_retried_page = True
                yield result
            if not has_retried_page:  # an MPO's page index is metadata too
                raise


def _map_file_pages(
    file: IO[bytes], function: Callable[[Image.Image], ResultT], first_index: int = 0, exif: bytes = b""
) -> Generator[ResultT, None, None]:
    with _open_image(file) as image:
        if exif:
            image.info["exif"] = exif
        for _ in itertools.islice(seek_pages(image), first_index, None):
            yield function(image)


def _open_image(file: IO[bytes]) -> Image.Image:
    try:
        image = Image.open(file)
    except UnidentifiedImageError as error:
        if format_name := _match_signature(file):
            raise OSError(f"its {format_name} header is damaged, or of an unsupported variant") from error
        raise UnknownImageFormatError(
            _UNKNOWN_FORMAT + ("" if file.seek(0, os.SEEK_END) else ": it is empty")
        ) from None
    if not _is_decodable(image.format, type(image)):
        raise UnknownImageFormatError(_UNKNOWN_FORMAT)
    return image


def _is_decodable(format_name: str | None, factory: object) -> bool:
    is_stub = isinstance(factory, type) and issubclass(factory, ImageFile.StubImageFile)
    return not is_stub and format_name not in _UNDECODABLE_FORMATS


def _match_signature(file: IO[bytes]) -> str:
    """Returns the format whose Pillow plugin accepts the first bytes of `file`, or "" if none does."""
    file.seek(0)
    signature = file.read(_SIGNATURE_SIZE)
    formats = get_decodable_formats().difference(_SHORT_SIGNATURE_FORMATS)
    for name, (_, accept) in Image.OPEN.items():
        with suppress(IndexError, struct.error):  # the file is shorter than the plugin's signature
            if name in formats and accept and accept(signature) is True:
                return name
    return ""
