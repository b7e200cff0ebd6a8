"""Removes a file's metadata, for when Pillow rejects intact pixel data because of damaged metadata.

Each function returns the new content, and any EXIF block that it removed, which contains the orientation.
Damage to anything else stays in the content, for the decoder to report.
"""

import io
import re
import struct
from collections.abc import Callable
from contextlib import suppress

from PIL import PngImagePlugin, TiffTags

from edgemark.io.image.pages import is_big_tiff

_PNG_SIGNATURE_SIZE = 8
_PNG_PIXEL_CHUNKS = (b"tRNS", b"acTL", b"fcTL", b"fdAT")  # besides the critical chunks
_PNG_ORIENTATION_CHUNK = re.compile(rb"eXIf|(tEXt|zTXt|iTXt)(XML:com\.adobe\.xmp|Raw profile type exif)\0")
_JPEG_SEGMENT_HEADER = re.compile(rb"\xff+([\xc0-\xcf\xdb-\xfe])(..)", re.DOTALL)  # any before the first scan
_JPEG_COLOUR_SPACE_SEGMENT = re.compile(rb"\xe0..JFIF\0.{9}|\xee..Adobe.{7}", re.DOTALL)
_AVIF_EXIF_ITEM = re.compile(rb"(infe(?:\x02.{7}|\x03.{9}))Exif", re.DOTALL)
# Resolution, XMP, IPTC, Photoshop, the EXIF directory, ICC profile, GPS and interoperability: all that Pillow parses.
_TIFF_METADATA_TAGS = (282, 283, 296, 700, 33723, 34377, 34665, 34675, 34853, 40965)
_TIFF_PRIVATE_TAG = 65535


def _strip_png(content: bytes) -> tuple[bytes, bytes]:
    buffer, position = memoryview(content), _PNG_SIGNATURE_SIZE
    stripped, seen_chunks = bytearray(buffer[:position]), set[bytes]()
    while position + 8 <= len(content):
        length, chunk_type = struct.unpack_from(">I4s", content, position)
        chunk = buffer[position : position + length + 12]
        position += len(chunk)
        if chunk_type[:1].isupper() or chunk_type in _PNG_PIXEL_CHUNKS:
            stripped += chunk
        elif (match := _PNG_ORIENTATION_CHUNK.match(chunk[4:])) and match[0] not in seen_chunks:
            seen_chunks.add(match[0])
            if _is_png_chunk_readable(chunk):
                stripped += chunk
    return bytes(stripped), b""


def _is_png_chunk_readable(chunk: memoryview) -> bool:
    stream = PngImagePlugin.PngStream(io.BytesIO(chunk))
    try:
        chunk_type, position, length = stream.read()
        stream.crc(chunk_type, stream.call(chunk_type, position, length))
    except (OSError, SyntaxError, ValueError):
        return False
    return True


def _strip_jpeg(content: bytes) -> tuple[bytes, bytes]:
    stripped, exif, position = bytearray(content[:2]), b"", 2
    while header := _JPEG_SEGMENT_HEADER.match(content, position):
        position = header.start(2) + max(int.from_bytes(header[2]), 2)
        segment = content[header.start(1) : position]
        if segment[0] < 0xE0 or _JPEG_COLOUR_SPACE_SEGMENT.match(segment):
            stripped += b"\xff" + segment
        elif segment.startswith(b"Exif\0\0", 3):
            exif = exif or segment[3:]
    return bytes(stripped) + content[position:], exif


def _strip_avif(content: bytes) -> tuple[bytes, bytes]:
    """Changes the type of EXIF items to an unknown one. AVIF stores the orientation in separate properties."""
    return _AVIF_EXIF_ITEM.sub(rb"\1free", content), b""


def _strip_tiff(content: bytes) -> tuple[bytes, bytes]:
    """Overwrites each directory's metadata entries with a private tag, so that no offset changes."""
    byte_order = "<" if content.startswith(b"II") else ">"
    count_code, offset_code = "QQ" if is_big_tiff(content) else "HI"
    count_struct, offset_struct = struct.Struct(byte_order + count_code), struct.Struct(byte_order + offset_code)
    entry_struct = struct.Struct(f"{byte_order}2H2{offset_code}")  # tag, type, count, and value or offset
    stripped, position = bytearray(content), offset_struct.size
    remaining_entry_count = len(content) // entry_struct.size  # a bound for directories that overlap or form a cycle
    with suppress(struct.error, OverflowError):  # an offset past the end
        while remaining_entry_count > 0 and (offset := offset_struct.unpack_from(content, position)[0]):
            (entry_count,) = count_struct.unpack_from(content, offset)
            position = offset + count_struct.size
            remaining_entry_count -= entry_count or 1
            for _ in range(entry_count):
                if entry_struct.unpack_from(content, position)[0] in _TIFF_METADATA_TAGS:
                    entry_struct.pack_into(stripped, position, _TIFF_PRIVATE_TAG, TiffTags.BYTE, 1, 0)
                position += entry_struct.size
    return bytes(stripped), b""


METADATA_STRIPPERS: dict[str, Callable[[bytes], tuple[bytes, bytes]]] = {
    "AVIF": _strip_avif,
    "JPEG": _strip_jpeg,
    "PNG": _strip_png,
    "TIFF": _strip_tiff,
}
