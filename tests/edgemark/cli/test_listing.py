import os
from pathlib import Path

import numpy as np
import pytest

from tests.media import run_edgemark, write_image, write_video


@pytest.fixture(autouse=True)
def _enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_directory_lists_videos_and_every_decodable_image():
    for name in ("a.tga", "b.mpo", "c.j2k", "d.pcx"):
        write_image(f"in/{name}")
    write_video("in/e.mp4", timestamps=range(2))
    write_image("in/f", format="JPEG")
    status, lines, stderr = run_edgemark("in")
    assert (status, stderr) == (0, "")
    assert [Path(line["source"]).stem for line in lines if line["faces"]] == list("abcdeef")


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.webp"])
def test_every_page_is_output_as_a_frame(name):
    write_image(name, 0, 20, 40)
    status, lines, _ = run_edgemark(name, "--draw", "out")
    assert (status, [line["frame"] for line in lines]) == (0, [0, 1, 2])
    centres = [np.mean(line["faces"][0]["points"], axis=0)[0] for line in lines]
    assert np.diff(centres) == pytest.approx([-20, -20], abs=1)
    assert run_edgemark(name, "--format", "pts", "--out", "out").status == 0
    assert {path.name for path in Path("out").iterdir()} == {
        *("a.landmarks.jpg", "a.landmarks.000001.jpg", "a.landmarks.000002.jpg"),
        *("a.000000.pts", "a.000001.pts", "a.000002.pts"),
    }


def test_skipped_files_are_summarised_by_reason_with_exit_status_0():
    for name in ("a.png", ".b.png"):
        write_image(f"in/{name}")
    write_image("in/a.dng", format="TIFF")
    os.mkfifo("in/pipe.jpg")
    for name in ("README", *(f"{index:03}.pts" for index in range(300))):
        Path("in", name).write_text("version: 1\n")
    status, lines, stderr = run_edgemark("in")
    assert (status, [line["source"] for line in lines]) == (0, ["in/a.png"])
    assert sorted(stderr.splitlines()) == [
        "edgemark: skipped in/.b.png: hidden",
        "edgemark: skipped in/000.pts and 300 more (300 .pts, 1 without extension): "
        "neither an image nor named as a video",
        "edgemark: skipped in/a.dng: camera raw, which is not decoded",
        "edgemark: skipped in/pipe.jpg: not a regular file",
    ]


def test_damaged_image_in_directory_is_a_failure():
    path = write_image("in/a.tga")
    path.write_bytes(path.read_bytes()[:9000])
    status, _, stderr = run_edgemark("in")
    assert (status, "a.tga: image file is truncated" in stderr) == (1, True)


def test_typescript_is_skipped_but_damaged_transport_stream_is_a_failure():
    write_image("in/a.png")
    for name in ("code.ts", "module.mts"):
        Path("in", name).write_text('export const greeting = "Grüße";\n')
    status, _, stderr = run_edgemark("in")
    assert (status, stderr) == (0, "edgemark: skipped in/code.ts and 1 more (1 .ts, 1 .mts): text, not MPEG-TS\n")
    for content in (b"", bytes(9400), b"\xff" * 9400, write_video("a.ts", timestamps=[0]).read_bytes()[:100]):
        Path("in/video.ts").write_bytes(content)
        status, _, stderr = run_edgemark("in")
        assert (status, "in/video.ts: cannot be read as a video" in stderr) == (1, True)


def test_earlier_drawings_of_pages_and_videos_are_skipped():
    write_image("in/a.gif", 0, 20)
    write_video("in/b.mp4", timestamps=range(2))
    first, second = (run_edgemark("in", "--draw", "in") for _ in range(2))
    assert (second.status, second.lines) == (0, first.lines)
    assert "and 2 more (2 .jpg, 1 .mp4): an earlier drawing" in second.stderr


def test_video_and_image_with_same_stem_get_distinct_pts_names():
    write_image("in/a.png")
    write_video("in/a.mp4", timestamps=[0])
    assert run_edgemark("in", "--format", "pts", "--out", "out").status == 0
    assert {path.name for path in Path("out").iterdir()} == {"a.pts", "a.000000.pts"}
