"""An image with intact pixel data is read even if its metadata is damaged or large."""

import io
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile, PngImagePlugin

from edgemark import EdgemarkError
from edgemark.io.image.reader import count_pages, read_image, read_pages
from tests.image_encoding import encode_exif, encode_image, encode_png, encode_png_chunk, encode_tiff

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

ORIENTATION_ENTRY = (0x0112, 3, 1, 6)
EXIF_CHUNK = encode_png_chunk(b"eXIf", encode_exif(orientation=6)[6:])
MISTYPED_ENTRIES = {  # tag, type, count, value or offset
    "text as resolution": (0x011A, 2, 2, ord("7")),
    "byte as resolution": (0x011A, 1, 1, 72),
    "rational as make": (0x010F, 5, 1, 8),
    "float as software": (0x0131, 11, 1, 0x3F800000),
    "text as exif offset": (0x8769, 2, 4, 0x414141),
    "gps offset past the end": (0x8825, 4, 1, 10**6),
    "value past the end": (0x010E, 2, 500, 10**6),
}


def encode_exif_entries(*entries):
    directory = b"".join(struct.pack("<2H2I", *entry) for entry in sorted(entries))
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + directory + bytes(4)


def insert_jpeg_segment(content, marker, data):
    return content[:2] + struct.pack(">2BH", 0xFF, marker, len(data) + 2) + data + content[2:]


@pytest.fixture(scope="module")
def rotated_image(face_image):
    """The test image as it is stored with EXIF orientation 6."""
    return np.ascontiguousarray(np.rot90(face_image))


@pytest.mark.parametrize("entry", MISTYPED_ENTRIES.values(), ids=MISTYPED_ENTRIES)
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
def test_orientation_is_applied_despite_mistyped_exif_tag(rotated_image, assert_finds_face, image_format, entry):
    content = encode_image(
        Image.fromarray(rotated_image), image_format, quality=95, exif=encode_exif_entries(entry, ORIENTATION_ENTRY)
    )
    assert_finds_face(content)
    assert_finds_face(Image.open(io.BytesIO(content)))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_exif_block_without_header_is_ignored(face_image, assert_finds_face, image_format):
    exif = encode_exif_entries((0x010F, 2, 4, 0x414141))
    content = encode_image(Image.fromarray(face_image), image_format, quality=95, exif=exif)
    assert content.count(b"II*\0") == 1
    assert_finds_face(content.replace(b"II*\0", b"junk"))


@pytest.mark.parametrize(
    ("marker", "data"),
    [
        (0xE0, b"JFIF\0"),
        (0xE2, b"ICC_PROFILE\0"),
        (0xED, b"Photoshop 3.0\08BIM\x04\x04"),
        (0xEE, b"Adobe"),
        (0xE2, b"MPF\0x"),
    ],
)
def test_truncated_jpeg_segment_is_ignored(rotated_image, assert_finds_face, marker, data):
    content = encode_image(Image.fromarray(rotated_image), "JPEG", quality=95, exif=encode_exif(orientation=6))
    damaged = insert_jpeg_segment(content, marker, data)
    assert_finds_face(damaged)
    with pytest.raises(EdgemarkError, match="truncated"):
        read_image(damaged[:-9000])


def test_stripping_metadata_preserves_cmyk_jpeg_colours(face_image):
    content = encode_image(Image.fromarray(face_image).convert("CMYK"), "JPEG")
    assert np.array_equal(read_image(insert_jpeg_segment(content, 0xE0, b"JFIF\0")), read_image(content))


def encode_xmp_chunk(text):
    return encode_png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(text, 1))


PNG_CHUNKS = {
    "2 MB of xmp": lambda: encode_xmp_chunk(b" " * 2_000_000),
    "40 MB of xmp": lambda: encode_xmp_chunk(b" " * 40_000_000),
    "40 MB icc profile": lambda: encode_png_chunk(b"iCCP", b"name\0\0" + zlib.compress(bytes(40_000_000), 1)),
    "80 texts of 1 MB": lambda: encode_png_chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(10**6))) * 80,
    "wrong checksum": lambda: encode_png_chunk(b"tEXt", b"Comment\0text")[:-4] + bytes(4),
    "truncated resolution": lambda: encode_png_chunk(b"pHYs", b"\0"),
    "unknown compression": lambda: encode_png_chunk(b"zTXt", b"Comment\0\7text"),
    "keyword that pillow uses": lambda: encode_png_chunk(b"tEXt", b"transparency\0text"),
}


@pytest.mark.parametrize("encode_chunks", PNG_CHUNKS.values(), ids=PNG_CHUNKS)
@pytest.mark.parametrize("position", ["chunks", "trailing_chunks"])
def test_unreadable_png_chunk_is_ignored(face_image, rotated_image, position, encode_chunks):
    content = encode_png(rotated_image, **{position: encode_chunks() + EXIF_CHUNK})
    assert np.array_equal(read_image(content), face_image)


def test_orientation_in_large_xmp_is_applied(rotated_image, assert_finds_face):
    assert_finds_face(encode_png(rotated_image, encode_xmp_chunk(b" " * 2_000_000 + b'tiff:Orientation="6"')))


def test_stripping_png_metadata_preserves_depth_and_truncation_error(face_image):
    content = encode_png(face_image * np.uint16(257) // 64, PNG_CHUNKS["wrong checksum"]())
    assert np.array_equal(read_image(content), face_image)
    with pytest.raises(EdgemarkError, match="truncated"):
        read_image(content[:-9000])


def test_compressed_text_uses_bounded_memory_and_pillow_settings_are_restored(face_image):
    compressor = zlib.compressobj(1)
    data = b"".join(compressor.compress(bytes(10**6)) for _ in range(400)) + compressor.flush()
    content = encode_png(face_image, encode_png_chunk(b"zTXt", b"XML:com.adobe.xmp\0\0" + data))
    tracemalloc.start()
    try:
        assert np.array_equal(read_image(content), face_image)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert (PngImagePlugin.MAX_TEXT_CHUNK, ImageFile.LOAD_TRUNCATED_IMAGES) == (2**20, False)


@pytest.mark.parametrize("tag", [270, 282, 296, 700, 33723, 34377, 34665, 34675, 34853, 40965])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"bigtiff": True}], ids=["raw", "zlib", "bigtiff"])
def test_mistyped_tiff_tag_is_ignored_on_every_page(face_image, rotated_image, tmp_path, options, tag):
    path = tmp_path / "pages.tif"
    extra_tags = [(0x0112, "H", 1, 6), (65000, "I", 1, 0x4141)]
    original = encode_tiff(
        rotated_image, rotated_image, extratags=extra_tags, resolution=(72, 72), resolutionunit=3, **options
    )
    with tifffile.TiffFile(io.BytesIO(original)) as tiff:
        offsets = [(page.tags.get(tag) or page.tags[65000]).offset for page in tiff.pages]
    for tag_type in (1, 2, 3, 7, 9, 11):
        content = bytearray(original)
        for offset in offsets:
            struct.pack_into("<2H", content, offset, tag, tag_type)
        path.write_bytes(content)
        assert [np.array_equal(page, face_image) for page in read_pages(path)] == [True, True]
        assert count_pages(path) == 2
