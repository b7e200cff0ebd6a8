"""Image files in common formats and modes, and the variants in which a caller passes an image."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from edgemark import EdgemarkError
from edgemark.io.image.reader import read_image
from tests.image_encoding import convert_to_grey, encode_exif, encode_image, encode_png_header
from tests.support import ASTRONAUT, compute_mean_distance

LOSSLESS_OPTIONS = {"PNG": {}, "TIFF": {}, "WEBP": {"lossless": True, "method": 0}}
# The transposition from the upright image to the stored one, for each EXIF orientation.
STORED_TRANSPOSITIONS = dict(enumerate(map(Image.Transpose, (0, 3, 1, 5, 2, 6, 4)), 2))


@pytest.mark.parametrize("orientation", STORED_TRANSPOSITIONS)
@pytest.mark.parametrize("image_format", [*LOSSLESS_OPTIONS, "JPEG", "HEIF"])
def test_every_exif_orientation_is_applied(face_image, image_format, orientation):
    exif, expected = Image.Exif(), face_image[64:160, 96:224]
    exif[0x0112] = orientation
    stored = Image.fromarray(expected).transpose(STORED_TRANSPOSITIONS[orientation])
    content = encode_image(
        stored, image_format, exif=exif.tobytes(), **LOSSLESS_OPTIONS.get(image_format, {"quality": 95})
    )
    for variant in (content, Image.open(io.BytesIO(content))):
        assert np.abs(read_image(variant) - expected.astype(int)).mean() <= (
            0 if image_format in LOSSLESS_OPTIONS else 4
        )


@pytest.mark.parametrize(
    ("mode", "image_format", "name"),
    [
        ("L", "JPEG", "grey.JPG"),
        ("CMYK", "JPEG", "cmyk.png"),
        ("CMYK", "TIFF", "cmyk"),
        ("P", "PNG", "palette.jpg"),
        ("P", "GIF", "palette.gif"),
        ("RGBA", "PNG", "写真 é.png"),
        ("LA", "PNG", "grey and alpha.png"),
        ("RGBA", "WEBP", "a.webp"),
        ("RGB", "HEIF", "IMG_0001.HEIC"),
        ("RGB", "AVIF", "a.avif"),
    ],
)
def test_every_format_and_mode_gives_reference_landmarks(landmarker, face_image, tmp_path, mode, image_format, name):
    image = Image.fromarray(face_image)
    image = image.quantize() if mode == "P" else image.convert(mode)
    (tmp_path / name).write_bytes(
        encode_image(image, image_format, **({} if image_format == "TIFF" else {"quality": 90}))
    )
    reference = image.convert("RGB") if mode == "P" else face_image  # quantising to 256 colours moves the points
    assert compute_mean_distance(landmarker(tmp_path / name)[0].points, landmarker(reference)[0].points) < 0.5


def test_array_layout_and_dtype_do_not_change_pixels(face_image):
    read_only = face_image.copy()
    read_only.flags.writeable = False
    variants = [
        *(
            read_only,
            np.asfortranarray(face_image),
            face_image[::-1, :, ::-1].copy()[::-1, :, ::-1],
            face_image.repeat(2, 1)[:, ::2],
        ),
        *(
            np.dstack([face_image, np.full_like(face_image[..., 0], 255)]),
            face_image / 255,
            face_image.astype(np.float32),
            face_image.astype(int),
        ),
        *((face_image / 255).astype(np.float16), (face_image * np.uint16(257)).astype(">u2")),
    ]
    assert [np.array_equal(read_image(variant), face_image) for variant in variants] == [True] * len(variants)
    assert np.array_equal(read_image(convert_to_grey(face_image)[..., None]), convert_to_grey(face_image))


@pytest.mark.parametrize("white_level", [1, 255])
def test_dark_or_overshooting_floats_keep_their_grey_levels(face_image, white_level):
    for scaled in (face_image / 4, face_image * 1.06 - 8):
        assert np.abs(read_image(scaled * white_level / 255) - scaled.clip(0, 255)).max() <= 0.51


@pytest.mark.parametrize(
    ("dtype", "white_level"), [(np.uint16, 4095), (np.int32, 65535), (np.float32, 1), (np.float32, 255)]
)
def test_hot_pixel_does_not_change_white_level(astronaut, dtype, white_level):
    grey = convert_to_grey(astronaut)
    deep = (grey * (white_level / 255)).astype(dtype)
    deep[0, 0] = 16 * white_level
    assert np.array_equal(read_image(encode_image(Image.fromarray(deep), "TIFF"))[1:], grey[1:])


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_out_of_memory_raises_and_next_image_is_read(tmp_path):
    Image.new("1", (15_000, 15_000)).save(tmp_path / "large.png")
    script = f"""
import resource, numpy as np
from edgemark import EdgemarkError
from edgemark.io.image.reader import read_image
used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 150 * 2**20,) * 2)
for image in ("large.png", np.broadcast_to(np.uint16(999), (15_000, 15_000, 3))):
    try:
        read_image(image)
    except EdgemarkError as error:
        print(error)
print(read_image({str(ASTRONAUT)!r}).shape)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    messages = [line.partition(";")[0] for line in result.stdout.splitlines()]
    assert messages == ["large.png: out of memory", "out of memory", "(512, 512, 3)"], result.stderr


@pytest.mark.parametrize("image_format", ["TIFF", "PNG"])
def test_rotated_grey_file_is_upright_from_path_and_pil_image(face_image, tmp_path, image_format):
    """Pillow memory-maps an uncompressed grey TIFF that it opens by path."""
    grey, path = convert_to_grey(face_image), tmp_path / "grey"
    Image.fromarray(np.rot90(grey)).save(path, image_format, exif=encode_exif(orientation=6))
    with Image.open(path) as image:
        assert np.array_equal(read_image(image), grey)
    assert np.array_equal(read_image(path), grey)


def test_200_megapixels_pass_size_check_and_pillow_limit_is_restored():
    limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(EdgemarkError, match="truncated"):
        read_image(encode_png_header(16_320, 12_240))
    assert limit == Image.MAX_IMAGE_PIXELS < 100e6


INVALID_IMAGES = {
    "absent": ("absent.jpg", "absent.jpg: No such file"),
    "empty": (b"", "it is empty"),
    "text": (b"hello", "not an image"),
    "truncated": (ASTRONAUT.read_bytes()[:9000], "truncated"),
    "too large": (encode_png_header(16_000, 16_000), "more than 250 megapixels"),
    "far too large": (encode_png_header(90_000, 90_000), "more than 250 megapixels"),
    "none": (None, "not NoneType"),
    "normalised": (np.linspace(-2, 2, 81).reshape(9, 9), "undo any normalisation"),
    "centred": (np.linspace(-120, 130, 81).reshape(9, 9), "undo any normalisation"),
    "brightened": (np.linspace(0, 1.3, 81).reshape(9, 9), "very bright or very dark"),
    "not finite": (np.full((9, 9), np.nan), "not finite"),
    "a mask": (np.zeros((9, 9), bool), "floats from 0 to 1, not an array of bool"),
    "channels first": (np.zeros((3, 90, 90), np.uint8), r"not of shape \(3, 90, 90\)"),
    "no pixels": (np.zeros((0, 9), np.uint8), "not of shape"),
}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("image", "message"), INVALID_IMAGES.values(), ids=INVALID_IMAGES)
def test_invalid_image_raises_with_cause(landmarker, image, message):
    with pytest.raises(EdgemarkError, match=message):
        landmarker(image)
