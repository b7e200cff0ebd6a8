"""Multi-page and animated files, and format detection."""

import io
import os
import threading

import numpy as np
import pytest
import tifffile
from PIL import Image

from edgemark import EdgemarkError
from edgemark.errors import UnknownImageFormatError
from edgemark.io.image.reader import count_pages, get_image_suffixes, read_image, read_pages
from tests.image_encoding import convert_to_grey, encode_image, encode_tiff
from tests.support import ASTRONAUT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")


@pytest.fixture(scope="module")
def frames(face_image):
    """Three grey frames, which a GIF stores exactly. Only the upper rows change, so later ones are stored partially."""
    frames = [convert_to_grey(face_image).copy() for _ in range(3)]
    for index, frame in enumerate(frames):
        frame[:220] = np.roll(frame[:220], 20 * index, axis=1)
    return frames


def encode_frames(frames, image_format, **options):
    first_frame, *later_frames = (Image.fromarray(frame).convert("RGB") for frame in frames)
    return encode_image(first_frame, image_format, save_all=True, append_images=later_frames, **options)


@pytest.fixture
def write_file(tmp_path):
    def write_file(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"

    return write_file


@pytest.mark.parametrize("image_format", ["TIFF", "GIF", "PNG", "WEBP", "AVIF", "HEIF", "MPO"])
def test_every_page_is_decoded_in_order(frames, write_file, assert_finds_face, image_format):
    path = write_file(encode_frames(frames, image_format, **({} if image_format == "TIFF" else {"quality": 95})))
    pages = list(read_pages(path))
    assert count_pages(path) == 3
    assert np.array_equal(read_image(path), pages[0])
    for page, frame in zip(pages, frames, strict=True):
        assert_finds_face(page, expected=frame)


def test_heif_primary_image_is_first_page(frames, write_file, assert_finds_face):
    path = write_file(encode_frames(frames, "HEIF", quality=95, primary_index=1, thumbnails=[64]))
    for page, index in zip(read_pages(path), (1, 0, 2), strict=True):
        assert_finds_face(page, expected=frames[index])


def test_tiff_orientation_is_per_page_and_previews_and_masks_are_skipped(face_image, write_file):
    preview, mask = (
        (face_image[::4, ::4], {"subfiletype": 1}),
        (face_image[..., 0] > 9, {"subfiletype": 4, "photometric": "mask"}),
    )
    rotated = np.rot90(face_image), {"extratags": [(0x0112, "H", 1, 6)]}
    path = write_file(encode_tiff(preview, rotated, mask, preview, face_image, preview, mask))
    assert [np.array_equal(page, face_image) for page in read_pages(path)] == [True, True]
    assert count_pages(path) == 2
    assert np.array_equal(read_image(encode_tiff(preview)), preview[0])


def test_gain_maps_and_icon_sizes_are_not_pages(face_image, write_file):
    image = Image.fromarray(face_image)
    with_gain_map = encode_image(image, "MPO", save_all=True, append_images=[image.reduce(2).convert("L")])
    without_appended_image = with_gain_map[: with_gain_map.rindex(b"\xff\xd8\xff")]
    for content in (with_gain_map, without_appended_image, encode_image(image, "ICO"), ASTRONAUT.read_bytes()):
        assert len(list(read_pages(write_file(content)))) == count_pages(write_file(content)) == 1


@pytest.mark.parametrize("image_format", ["TIFF", "GIF", "PNG", "MPO"])
def test_truncated_page_raises_after_intact_pages(frames, write_file, image_format):
    pages = read_pages(write_file(encode_frames(frames, image_format)[:-3000]))
    assert [next(pages).shape[:2], next(pages).shape[:2]] == [(256, 320)] * 2
    with pytest.raises(EdgemarkError, match="file: page 2: "):
        next(pages)


@pytest.mark.parametrize("second_page_type", [0, 1], ids=["after a page", "after a preview"])
def test_missing_tiff_directory_is_counted_and_reported(face_image, write_file, second_page_type):
    content = encode_tiff(face_image, (face_image, {"subfiletype": second_page_type}), face_image)
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        path = write_file(content[: tiff.pages[2].offset])
    assert count_pages(path) == 3 - second_page_type
    with pytest.raises(EdgemarkError, match=f"file: page {2 - second_page_type}: "):
        list(read_pages(path))


def test_pillow_limit_is_restored_between_pages(frames, write_file):
    limit = Image.MAX_IMAGE_PIXELS
    assert [Image.MAX_IMAGE_PIXELS for _ in read_pages(write_file(encode_frames(frames, "TIFF")))] == [limit] * 3


NON_IMAGE_CONTENTS = {
    "empty": b"",
    "text": b"plain text",
    "hdf5": b"\x89HDF\r\n\x1a\n" + bytes(99),
    "mpeg": b"\0\0\1\xb3\x14\0\xf0" + bytes(99),
    "mp4": b"\0\0\0\x18ftypisom" + bytes(99),
    "eps": b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n%%EndComments\n%%EOF\n",
}


@pytest.mark.parametrize("content", NON_IMAGE_CONTENTS.values(), ids=NON_IMAGE_CONTENTS)
@pytest.mark.parametrize("read", [read_image, count_pages])
def test_non_image_content_raises_unknown_format_error(write_file, read, content):
    with pytest.raises(UnknownImageFormatError, match="file: not an image in a known format"):
        read(write_file(content))


@pytest.mark.parametrize("size", [20, 2000])
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "GIF", "WEBP", "AVIF", "HEIF", "JPEG2000"])
def test_truncated_image_does_not_raise_unknown_format_error(face_image, image_format, size):
    with pytest.raises(EdgemarkError) as raised:
        read_image(encode_image(Image.fromarray(face_image), image_format)[:size])
    assert not isinstance(raised.value, UnknownImageFormatError)


def test_image_suffixes_list_only_decodable_formats():
    suffixes = get_image_suffixes()
    assert suffixes >= {".jpg", ".png", ".tif", ".tga", ".mpo", ".jp2", ".heic", ".avif", ".webp", ".psd"}
    assert suffixes.isdisjoint({".h5", ".mpg", ".eps", ".ps", ".pdf", ".wmf", ".grib", ".bufr", ".palm"})


def test_named_pipe_is_read(astronaut, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[ASTRONAUT.read_bytes()], daemon=True).start()
    assert np.array_equal(read_image(pipe), astronaut)
