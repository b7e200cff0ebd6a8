"""The size limits that bound Pillow's memory use."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, PngImagePlugin

from edgemark.errors import EdgemarkError

MAX_PIXEL_COUNT = 250_000_000
_MAX_PNG_CHUNK_BYTES = 16 * 2**20  # of text or an ICC profile, decompressed
_lock, _saved_limits = threading.Lock(), list[tuple[int | None, int]]()


def check_pixel_count(width: int, height: int) -> None:
    """Raises EdgemarkError if an image of this size has more than MAX_PIXEL_COUNT pixels."""
    if width * height > MAX_PIXEL_COUNT:
        raise EdgemarkError(f"{width}x{height} is more than {MAX_PIXEL_COUNT // 10**6} megapixels")


@contextmanager
def relax_pillow_limits() -> Iterator[None]:
    """Temporarily raises Pillow's limits, whose defaults reject a phone's 200 megapixels and 1 MB of XMP.

    They are process-wide, so the last thread to exit restores them. Do not yield to a caller within this context.
    """
    with _lock:
        _saved_limits.append((Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK))
        Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXEL_COUNT)
        PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_CHUNK_BYTES)
    try:
        yield
    finally:
        with _lock:
            Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = _saved_limits.pop()
