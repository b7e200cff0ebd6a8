"""Decodes both bytes of 16-bit colour samples, of which Pillow keeps only the high one.

Pillow unpacks rows by a "raw mode" that names their byte order. With the opposite order, the same decoder
returns the low bytes.
"""

import re
import struct
import sys
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from edgemark.io.image.orientation import apply_orientation, read_orientation

_RAW_MODE = re.compile(r"(?P<channels>RGB[AaX]?|LA|[RGBAa]);16(?P<byte_order>[BLN])")
_PPM_ARGUMENTS = ("RGB", 65535)


class _Copy(NamedTuple):
    """Another image on the same file object, and the file position at which it stopped reading."""

    image: Any
    position: int


def is_sixteen_bit_colour(image: Image.Image) -> bool:
    """Returns whether `image` has 16-bit colour samples and is not yet loaded, which discards the low bytes."""
    tiles = getattr(image, "tile", None) if image.format in ("PNG", "TIFF", "PPM") else None
    return bool(tiles and image.mode in ("RGB", "RGBA") and _parse_raw_mode(tiles[0]))


class SixteenBitDecoder:
    """Decodes one file's pages, in order. It works on copies, and leaves the caller's image unloaded."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._copies: dict[bool, _Copy] = {}

    def decode(self, image: Any, upright: bool) -> tuple[np.ndarray, str]:
        """Returns the current page's (H, W, C) uint16 samples, and the Pillow mode that names their channels."""
        if image.fp is not self._file:
            self._file, self._copies = image.fp, {}
        channels = "".join(dict.fromkeys(_parse_raw_mode(tile)["channels"] for tile in image.tile))
        mode = channels.removesuffix("X")
        position = image.fp.tell()
        try:
            if image.tile[0].codec_name == "libtiff" and image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2:
                return _decode_planar_tiff(image, mode), mode
            high_bytes = self._decode_bytes(image, upright, is_low=False)
            if mode == "LA":
                return high_bytes.view(">u2"), mode
            return high_bytes.astype(np.uint16) << 8 | self._decode_bytes(image, upright, is_low=True), mode
        finally:
            image.fp.seek(position)

    def _decode_bytes(self, image: Any, upright: bool, is_low: bool) -> np.ndarray:
        if is_low in self._copies:
            copy, position = self._copies[is_low]
            image.fp.seek(position)
        else:
            copy = Image.open(image.fp, formats=[image.format])
        copy.seek(image.tell())
        copy.tile = [_select_byte(tile, is_low) for tile in copy.tile]
        copy.load()
        self._copies[is_low] = _Copy(copy, image.fp.tell())
        return np.asarray(apply_orientation(copy, read_orientation(copy)) if upright else copy)


def _get_arguments(tile: Any) -> tuple[Any, ...]:
    if tile.codec_name == "ppm" and tile.args == _PPM_ARGUMENTS:
        return ("RGB;16B",)
    return tile.args if isinstance(tile.args, tuple) else (tile.args,)


def _parse_raw_mode(tile: Any) -> Any:
    return _RAW_MODE.fullmatch(_get_arguments(tile)[0])


def _select_byte(tile: Any, is_low: bool) -> Any:
    """Returns `tile` with the raw mode that keeps the low or the high byte of each sample, premultiplied or not."""
    channels, byte_order = _parse_raw_mode(tile).groups()
    is_big_endian = byte_order == "B" or (byte_order == "N" and sys.byteorder == "big")
    raw_mode = f"{channels.upper()};16{'B' if is_big_endian != is_low else 'L'}"
    if channels == "LA":  # its four bytes map to Pillow's four channels
        raw_mode = "RGBA"
    codec_name = "raw" if tile.codec_name == "ppm" else tile.codec_name
    return tile._replace(codec_name=codec_name, args=(raw_mode, *_get_arguments(tile)[1:]))


def _decode_planar_tiff(image: Any, mode: str) -> np.ndarray:
    """Decodes a compressed TIFF with one plane per channel through FFmpeg, as Pillow ignores its raw mode."""
    import av  # slow to import

    image.fp.seek(0)
    content = bytearray(image.fp.read())
    byte_order = "<" if image.tag_v2.prefix == b"II" else ">"
    struct.pack_into(f"{byte_order}I", content, 4, image.tag_v2.offset)  # FFmpeg decodes the first directory
    codec = av.CodecContext.create("tiff", "r")
    frame = codec.decode(av.Packet(content))[0]
    orientation = image.tag_v2.get(ExifTags.Base.Orientation)
    channels = np.moveaxis(frame.to_ndarray(), 2, 0)[: len(mode)]
    return np.dstack([np.asarray(apply_orientation(Image.fromarray(plane), orientation)) for plane in channels])
