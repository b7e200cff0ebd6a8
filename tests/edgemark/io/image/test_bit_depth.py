"""Samples of more than 8 bits."""

import io
from functools import partial

import numpy as np
import pytest
from PIL import Image

from edgemark.io.image.reader import read_image, read_pages
from tests.image_encoding import convert_to_grey, encode_exif, encode_png, encode_png_chunk, encode_tiff
from tests.support import compute_mean_distance

ENCODERS = {
    "array": np.asarray,
    "png": encode_png,
    "pil image": lambda samples: Image.open(io.BytesIO(encode_png(samples))),
    "tiff": encode_tiff,
    "big-endian tiff": partial(encode_tiff, byteorder=">"),
    "compressed tiff": partial(encode_tiff, compression="zlib", predictor=True, byteorder=">"),
    "tiled bigtiff": partial(encode_tiff, compression="zlib", tile=(64, 64), bigtiff=True),
}
COLOUR_ENCODERS = {
    "planar tiff": partial(encode_tiff, planarconfig="separate"),
    "compressed planar tiff": partial(encode_tiff, planarconfig="separate", compression="zlib"),
    "ppm": lambda samples: b"P6 %d %d 65535\n" % samples.shape[1::-1] + samples.astype(">u2").tobytes(),
}


def scale_to_depth(image, bit_depth):
    return np.rint(image * ((2**bit_depth - 1) / 255)).astype(np.uint16)


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 16])
@pytest.mark.parametrize("encode", (ENCODERS | COLOUR_ENCODERS).values(), ids=ENCODERS | COLOUR_ENCODERS)
def test_rgb_of_any_depth_reduces_to_original_8_bit_values(face_image, assert_finds_face, encode, bit_depth):
    image = encode(scale_to_depth(face_image, bit_depth))
    assert np.array_equal(read_image(image), face_image)
    assert_finds_face(image)  # a second read of the same PIL image


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_10_bit_grey_reduces_to_original_8_bit_values(face_image, encode):
    grey = convert_to_grey(face_image)
    assert np.array_equal(read_image(encode(scale_to_depth(grey, 10))), grey)


@pytest.mark.parametrize("opaque_level", [1023, 65535])
@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_10_bit_rgba_is_opaque_at_either_alpha_level(face_image, encode, opaque_level):
    samples = np.dstack([scale_to_depth(face_image, 10), np.full(face_image.shape[:2], opaque_level, np.uint16)])
    assert np.array_equal(read_image(encode(samples)), face_image)


def test_10_bit_grey_with_alpha_reduces_to_original_8_bit_values(face_image):
    grey = convert_to_grey(face_image)
    samples = np.dstack([scale_to_depth(grey, 10), np.full(grey.shape, 65535, np.uint16)])
    assert np.array_equal(read_image(encode_png(samples)), np.dstack([grey] * 3))


@pytest.mark.parametrize("name", ["png", "tiff", "compressed tiff", "compressed planar tiff"])
def test_orientation_is_applied_to_16_bit_files(face_image, name):
    options = {"extratags": [(0x0112, "H", 1, 6)]}
    if name == "png":
        options = {"trailing_chunks": encode_png_chunk(b"eXIf", encode_exif(orientation=6)[6:])}
    content = (ENCODERS | COLOUR_ENCODERS)[name](scale_to_depth(np.rot90(face_image), 10), **options)
    assert np.array_equal(read_image(content), face_image)


@pytest.mark.parametrize("name", ["tiff", "compressed tiff", "compressed planar tiff"])
def test_bit_depth_is_measured_per_page(face_image, tmp_path, name):
    expected = [face_image, face_image[::-1], face_image[:, ::-1], face_image[:200]]
    pages = (
        scale_to_depth(expected[0], 10),
        expected[1],
        scale_to_depth(expected[2], 12),
        scale_to_depth(face_image, 16)[:200],
    )
    (tmp_path / "pages.tif").write_bytes((ENCODERS | COLOUR_ENCODERS)[name](*pages))
    assert list(map(np.array_equal, read_pages(tmp_path / "pages.tif"), expected)) == [True] * 4


def add_lamp(image, radius, has_glow):
    rows, columns = np.indices(image.shape[:2])
    distance = np.hypot(rows - 50, columns - 290) / radius
    lamp = np.exp(-(distance**4)) * 1.5 if has_glow else distance < 1
    return (image + 65535.0 * (lamp[..., None] if image.ndim == 3 else lamp)).clip(0, 65535).astype(np.uint16)


@pytest.mark.parametrize("has_glow", [False, True])
@pytest.mark.parametrize("radius", [8, 45])
@pytest.mark.parametrize("bit_depth", [8, 10, 12])
def test_face_is_detected_in_dark_image_with_lamp(face_image, assert_finds_face, bit_depth, radius, has_glow):
    for original in (face_image, convert_to_grey(face_image)):
        samples = add_lamp(scale_to_depth(original, bit_depth), radius, has_glow)
        for image in (samples, samples / 65535, encode_png(samples), encode_tiff(samples)):
            assert_finds_face(image)


def test_face_is_detected_in_noisy_dark_image_with_lamp(face_image, assert_finds_face):
    noisy = (face_image + np.random.default_rng(1).normal(0, 8, face_image.shape)).clip(0, 255)
    assert_finds_face(add_lamp(noisy * 3 + 64, 30, has_glow=True), expected=noisy)


@pytest.mark.parametrize(("level", "noise"), [(0, 0), (700, 0), (700, 200)])
def test_bright_subject_on_dark_background_is_scaled_linearly(face_image, level, noise):
    generator = np.random.default_rng(1)
    samples = generator.normal(level, noise, (900, 900, 3))
    samples[:256, :320] = face_image * 257.0 + generator.uniform(-100, 100, face_image.shape)
    assert np.array_equal(read_image(samples.clip(0, 65535).astype(np.uint16))[:256, :320], face_image)


def test_bright_face_in_dark_image_is_not_clipped(face_image, landmarker):
    samples = np.tile(scale_to_depth(face_image[::-1], 10), (3, 3, 1))
    samples[:256, :320] = scale_to_depth(face_image, 16)
    (expected,) = landmarker(face_image)
    assert compute_mean_distance(landmarker(samples)[0].points, expected.points) < 1


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_16_bit_min_is_white_tiff_is_inverted(face_image, compression):
    grey = convert_to_grey(face_image)
    content = encode_tiff(~scale_to_depth(grey, 16), photometric="miniswhite", compression=compression)
    assert np.array_equal(read_image(content), grey)
