"""The EXIF orientation of a PIL image."""

from PIL import ExifTags, Image

_TRANSPOSITIONS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_orientation(image: Image.Image) -> object:
    """Returns the value of the EXIF orientation tag, or None.

    Load `image` first: a PNG's tag may follow its pixels, and Pillow applies a TIFF's tag on loading.
    """
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except MemoryError:
        raise
    except Exception:  # Pillow raises many types on damaged EXIF or XMP
        return None


def apply_orientation(image: Image.Image, orientation: object) -> Image.Image:
    """Returns `image` upright. ImageOps.exif_transpose would serialise the EXIF, and fail on any mistyped tag."""
    transposition = _TRANSPOSITIONS.get(orientation)
    return image if transposition is None else image.transpose(transposition)
