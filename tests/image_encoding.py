"""Image files for tests, including variants that Pillow cannot write."""

import io
import struct
import zlib

import numpy as np
import tifffile
from PIL import ExifTags, Image

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def convert_to_grey(image):
    return np.asarray(Image.fromarray(image).convert("L"))


def encode_image(image, image_format, **options):
    image.save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def encode_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


def encode_png_chunk(chunk_type, data):
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", zlib.crc32(chunk_type + data))


def encode_png_header(width, height, bit_depth=8, colour_type=0, chunks=b"", data=b""):
    header = encode_png_chunk(b"IHDR", struct.pack(">2I5B", width, height, bit_depth, colour_type, 0, 0, 0))
    return PNG_SIGNATURE + header + chunks + encode_png_chunk(b"IDAT", data)


def encode_png(samples, chunks=b"", trailing_chunks=b""):
    """Encodes uint8 or uint16 `samples` as a PNG: grey, grey and alpha, RGB or RGBA."""
    height, width, channel_count = np.atleast_3d(samples).shape
    rows = b"".join(b"\0" + row.tobytes() for row in samples.astype(samples.dtype.newbyteorder(">")))
    colour_type = (0, 4, 2, 6)[channel_count - 1]
    content = encode_png_header(width, height, 8 * samples.itemsize, colour_type, chunks, zlib.compress(rows, 1))
    return content + trailing_chunks + encode_png_chunk(b"IEND", b"")


def encode_tiff(*pages, byteorder="<", bigtiff=False, **options):
    """Encodes a TIFF. Each page is an array, or a tuple of an array and options for that page."""
    with tifffile.TiffWriter(file := io.BytesIO(), byteorder=byteorder, bigtiff=bigtiff) as writer:
        for page in pages:
            samples, page_options = page if isinstance(page, tuple) else (page, {})
            defaults = {"photometric": "rgb" if samples.ndim == 3 else "minisblack", "metadata": None}
            is_planar = options.get("planarconfig") == "separate"
            writer.write(np.moveaxis(samples, 2, 0) if is_planar else samples, **defaults | options | page_options)
    return file.getvalue()
