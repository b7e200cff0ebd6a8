"""Transparent pixels are composited over white."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from edgemark import EdgemarkError, draw_faces
from edgemark.io.image.reader import read_image, read_pages
from tests.image_encoding import convert_to_grey, encode_image, encode_png, encode_png_chunk, encode_tiff


def premultiply(rgba):
    return np.dstack([np.rint(rgba[..., :3] * (rgba[..., 3:] / 255)), rgba[..., 3]]).astype(np.uint8)


def convert_to_palette(rgba):
    """Returns a palette image with 128 opaque and 128 transparent grey entries."""
    indices = convert_to_grey(rgba) // 2 + np.uint8(128) * (rgba[..., 3] == 0)
    image = Image.fromarray(indices).convert("P")
    image.putpalette(np.tile(np.arange(0, 256, 2, np.uint8), 2).repeat(3).tobytes())
    image.info["transparency"] = b"\xff" * 128 + b"\0" * 128
    return image


def convert_to_pa(rgba):
    image = Image.fromarray(rgba[..., :3]).convert("L").convert("P")
    image.putalpha(Image.fromarray(rgba[..., 3]))
    return image


def create_pillow_encoder(image_format, mode="RGBA", **options):
    return lambda rgba: encode_image(Image.fromarray(rgba).convert(mode), image_format, **options)


ENCODERS = {
    "png": create_pillow_encoder("PNG"),
    "grey png": create_pillow_encoder("PNG", "LA"),
    "palette png": lambda rgba: encode_image(convert_to_palette(rgba), "PNG"),
    "16-bit png": lambda rgba: encode_png(rgba * np.uint16(257)),
    "10-bit png": lambda rgba: encode_png(rgba * np.uint16([4, 4, 4, 257])),
    "16-bit grey png": lambda rgba: encode_png(np.dstack([convert_to_grey(rgba), rgba[..., 3]]) * np.uint16(257)),
    "tiff": create_pillow_encoder("TIFF"),
    "palette tiff": lambda rgba: encode_image(convert_to_pa(rgba), "TIFF"),
    "premultiplied tiff": lambda rgba: encode_tiff(premultiply(rgba), extrasamples=["assocalpha"]),
    "16-bit premultiplied tiff": lambda rgba: encode_tiff(
        premultiply(rgba) * np.uint16(257), extrasamples=["assocalpha"]
    ),
    "webp": create_pillow_encoder("WEBP", lossless=True, exact=True, method=0),
    "heif": create_pillow_encoder("HEIF", quality=-1),
    "avif": create_pillow_encoder("AVIF", quality=100, speed=10),
    "tga": create_pillow_encoder("TGA"),
    "pil RGBA": Image.fromarray,
    "pil RGBa": lambda rgba: Image.fromarray(rgba).convert("RGBa"),
    "pil La": lambda rgba: Image.fromarray(rgba).convert("LA").convert("La"),
    "pil P": convert_to_palette,
    "pil PA": convert_to_pa,
}
ARRAY_ENCODERS = {
    "uint8 array": np.asarray,
    "uint16 array": lambda rgba: rgba * np.uint16(257),
    "float array": lambda rgba: rgba / 255,
}


def add_alpha(pixels, alpha):
    return np.dstack([pixels, np.broadcast_to(alpha, pixels.shape[:2]).astype(pixels.dtype)])


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_fully_transparent_image_has_no_face_and_is_drawn_white(landmarker, face_image, encode):
    image = encode(add_alpha(face_image, 0))
    assert landmarker(image) == []
    assert (draw_faces(image, []) == 255).all()


@pytest.mark.parametrize("encode", (ENCODERS | ARRAY_ENCODERS).values(), ids=ENCODERS | ARRAY_ENCODERS)
def test_only_the_opaque_one_of_two_faces_is_detected(face_image, assert_finds_face, encode):
    image = encode(np.vstack([add_alpha(face_image, 255), add_alpha(face_image, 0)]))
    assert_finds_face(image, expected=np.vstack([face_image, np.full_like(face_image, 255)]))
    assert (read_image(image)[256:] == 255).all()


@pytest.mark.parametrize(
    "name", ["png", "16-bit png", "premultiplied tiff", "16-bit premultiplied tiff", "pil RGBa", *ARRAY_ENCODERS]
)
def test_partial_alpha_is_blended(face_image, name):
    rgba = add_alpha(face_image, np.linspace(255, 0, face_image.shape[0])[:, None].round())
    opacity = rgba[..., 3:] / 255
    pixels = read_image((ENCODERS | ARRAY_ENCODERS)[name](rgba))
    rounding_count = 3 if "premultiplied" in name or "RGBa" in name else 1
    assert np.abs(pixels - (face_image * opacity + 255 * (1 - opacity))).max() <= 0.5 * rounding_count


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)], ids=["8-bit", "16-bit"])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_colour_key_is_transparent(face_image, channel_count, scale):
    pixels = face_image[..., :channel_count].clip(min=8)
    pixels[200:] = 7
    key_chunk = encode_png_chunk(b"tRNS", struct.pack(">H", 7 * scale) * channel_count)
    expected = np.where(pixels == 7, 255, pixels)
    assert (read_image(encode_png(pixels * scale, key_chunk)) == expected).all()


def test_gif_transparency_index_applies_to_every_frame(face_image, tmp_path):
    frames = [convert_to_grey(face_image).clip(min=8), convert_to_grey(face_image)[:, ::-1].clip(min=8)]
    for frame in frames:
        frame[200:] = 7
    first, second = (Image.fromarray(frame).convert("P") for frame in frames)
    first.save(tmp_path / "a.gif", append_images=[second], save_all=True, transparency=7, optimize=False)
    for page, frame in zip(read_pages(tmp_path / "a.gif"), frames, strict=True):
        assert (page == np.where(frame == 7, 255, frame)[..., None]).all()


def test_transparent_pixels_do_not_affect_white_level(face_image):
    visible, hidden = add_alpha(face_image * np.uint16(4), 65535), add_alpha(face_image * np.uint16(257), 0)
    assert np.abs(read_image(np.vstack([visible, hidden]))[:256] - face_image.astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("scale", "padding"), [(np.uint8(1), 0), (np.uint8(1), 1), (1 / 255, 0), (1.0, 1), (np.uint16(257), 255)]
)
def test_array_whose_fourth_channel_may_be_padding_is_rejected(landmarker, face_image, scale, padding):
    with pytest.raises(EdgemarkError, match=r"pass array\[\.\.\., :3\]"):
        landmarker(add_alpha(face_image * scale, padding))


def test_blank_transparent_array_has_no_face(landmarker):
    assert landmarker(np.zeros((64, 64, 4), np.uint8)) == []


def test_declared_padding_is_opaque(face_image, assert_finds_face):
    padded = add_alpha(face_image, 0)
    masks = struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    header = struct.pack("<I2i2H2I16x", 56, 320, -256, 1, 32, 3, padded.size) + masks
    bmp = b"BM" + struct.pack("<I4xI", 70 + padded.size, 70) + header + padded[..., [2, 1, 0, 3]].tobytes()
    assert Image.open(io.BytesIO(bmp)).mode == "RGBA"
    assert_finds_face(bmp)
    assert_finds_face(Image.frombytes("RGBX", (320, 256), padded.tobytes()))
    assert_finds_face(encode_tiff(padded, extrasamples=["unspecified"]))
    assert_finds_face(encode_tiff(padded * np.uint16(4), extrasamples=["unspecified"]))
