"""Recognising media files, and listing directories."""

# ruff: noqa: PTH112 (Path.is_dir raises on a link that cannot be followed, and treats "" as the working directory)

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from edgemark.errors import EdgemarkError

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jp2 .jpe .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()  # noqa: SIM905
)

VIDEO_SUFFIXES = frozenset(
    """.264 .265 .3g2 .3gp .asf .avi .divx .dv .f4v .flv .h264 .h265 .hevc .ivf .m1v .m2t .m2ts .m2v .m4v .mjpeg .mjpg
    .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .rmvb .ts .vob .webm .wmv .y4m""".split()  # noqa: SIM905
)

MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


def walk_files(
    directory: Path, on_hidden: Callable[[Path], None] | None = None, *, ancestors: frozenset[Path] = frozenset()
) -> Iterator[Path | EdgemarkError]:
    """Yields the files in `directory`, recursively and sorted by name, and an error for each unreadable directory.

    Hidden entries are passed to `on_hidden` instead.
    """
    real_path = resolve_path(directory)
    if real_path in ancestors:  # a cycle of symbolic links
        return
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        yield EdgemarkError(f"{directory}: {error.strerror}")
        return
    for path in paths:
        if not path.name.startswith("."):
            yield from walk_files(path, on_hidden, ancestors=ancestors | {real_path}) if os.path.isdir(path) else [path]
        elif on_hidden:
            on_hidden(path)


def resolve_path(path: Path) -> Path:
    """Returns the absolute path without symbolic links. Unlike Path.resolve, it does not raise on a cycle of links."""
    return Path(os.path.realpath(path))
