"""Composites transparent pixels over a white background, as an image viewer does."""

import numpy as np
from PIL import Image

from edgemark.arrays import ImageArray
from edgemark.errors import EdgemarkError

_BACKGROUND = "white"
_STRAIGHT_MODES = {"RGBa": "RGBA", "La": "LA"}  # of the premultiplied modes
_ZERO_ALPHA_IS_PADDING = ("BMP", "DIB")  # browsers show these opaque if every alpha is 0
_MIN_VISIBLE_ALPHA = 2  # of 255: padding is 0, or 1 on any scale


def flatten_transparency(image: Image.Image) -> Image.Image:
    """Returns an opaque image of mode L or RGB, which is `image` itself if it needs no conversion."""
    if not image.has_transparency_data:
        return image if image.mode in ("L", "RGB") else image.convert("RGB")
    straight = image.convert(_STRAIGHT_MODES[image.mode]) if image.mode in _STRAIGHT_MODES else image
    rgba = straight if straight.mode == "RGBA" else straight.convert("RGBA")
    alpha = rgba.getchannel("A")
    min_alpha, max_alpha = alpha.getextrema()
    if min_alpha == 255 or (max_alpha == 0 and image.format in _ZERO_ALPHA_IS_PADDING):
        return rgba.convert("RGB")
    flattened = Image.new("RGB", image.size, _BACKGROUND)
    flattened.paste(rgba, mask=alpha)
    return flattened


def get_colour_key_alpha(samples: np.ndarray, colour_key: object) -> np.ndarray | None:
    """Returns uint16 alpha for (H, W, C) `samples`, which is 0 where they equal `colour_key`. None without a key."""
    if not isinstance(colour_key, int | tuple):
        return None
    return np.where((samples != colour_key).any(axis=2), np.uint16(65535), np.uint16(0))


def check_alpha_is_not_padding(alpha: ImageArray, colour: np.ndarray) -> None:
    """Raises EdgemarkError if an array's fourth channel would hide all content, as it may then be padding."""
    if alpha.max() < _MIN_VISIBLE_ALPHA and (colour != colour[0, 0]).any():
        raise EdgemarkError(
            "the array's fourth channel, as alpha, makes every pixel transparent; if it is padding, as in a "
            "screenshot, pass array[..., :3]; if it is alpha, pass a PIL image"
        )
