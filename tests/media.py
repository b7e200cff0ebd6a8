"""Builds small images and videos of the astronaut, and runs the command on them. It needs no training package."""

import io
import json
import resource
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from edgemark.cli.main import run_command

ASTRONAUT = Path(__file__).parent.parent / "docs" / "astronaut.jpg"
WIDTH, HEIGHT = 240, 192
_CODEC_OPTIONS = {
    "libx264": {"preset": "superfast", "crf": "18", "sc_threshold": "0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:frame-threads=1"},
    "libvpx": {"deadline": "realtime", "cpu-used": "8", "b": "1M"},
}


class CommandResult(NamedTuple):
    status: int
    lines: list[dict]
    stderr: str


def run_edgemark(*arguments, model="fast"):
    """Runs the command in this process, and parses its standard output as JSON Lines."""
    stdout, stderr = io.TextIOWrapper(io.BytesIO()), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        status = run_command([*map(str, arguments), "--model", model])
    return CommandResult(status, [*map(json.loads, stdout.buffer.getvalue().splitlines())], stderr.getvalue())


@contextmanager
def limit_file_size(byte_count):
    """Makes writes beyond `byte_count` short and then fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@cache
def create_frame(shift=0):
    """Returns an RGB frame whose face is `shift` pixels to the left of its position in frame 0."""
    with Image.open(ASTRONAUT) as image:
        return np.asarray(image.convert("RGB").crop((80 + shift, 20, 80 + shift + WIDTH, 20 + HEIGHT)))


def write_image(path, *shifts, **options):
    """Writes an image file with one page for each of `shifts`."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    first_page, *later_pages = (Image.fromarray(create_frame(shift)) for shift in shifts or [0])
    first_page.save(path, **({"save_all": True, "append_images": later_pages} if later_pages else {}), **options)
    return Path(path)


def write_video(path, codec="libx264", timestamps=range(60), rate=30, frames=None, configure=None, **options):
    """Writes `frames`, by default from `create_frame`. `configure` receives the stream; `options` go to the muxer."""
    frames = frames or [av.VideoFrame.from_ndarray(create_frame(n), "rgb24") for n in range(len(timestamps))]
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate, options={"g": "10", **_CODEC_OPTIONS.get(codec, {"b": "2M"})})
        context = stream.codec_context
        context.thread_count = 1
        context.width, context.height = frames[0].width, frames[0].height
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if configure:
            configure(stream)
        for timestamp, frame in zip(timestamps, frames, strict=False):
            frame.pts, frame.time_base = timestamp, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)


def locate_packets(path):
    """Returns the byte offset and size of each video packet."""
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def zero_bytes(path, start, end):
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[:start] + bytes(end - start) + content[end:])


def write_version_1_inputs():
    """Recreates, in the current directory, the inputs of tests/fixtures/version_1/faces.*, and returns their names."""
    write_image("a.png")
    Image.new("L", (40, 30)).save("blank.png")
    write_video("clip.mkv", "ffv1", range(3))
    write_image("pages.tif", 0, 10)
    Image.fromarray(np.hstack([create_frame(), create_frame(20)[:, ::-1] // 2])).save("pair.png")
    return ["a.png", "blank.png", "clip.mkv", "pages.tif", "pair.png"]
