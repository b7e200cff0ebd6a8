"""Video files from end to end, through the library and the command."""

import json
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from edgemark import EdgemarkError
from edgemark.cli.main import run_command
from edgemark.geometry.boxes import get_bounding_box
from edgemark.io.video.files import read_video
from tests.clips import write_clip
from tests.support import compute_mean_distance


@pytest.fixture(scope="module")
def image(face_renderer):
    return face_renderer.render_frame()


@pytest.mark.parametrize(("name", "rotation"), [("a.mkv", 0), ("a.mp4", 90), ("é:a.MOV", -90), ("a.mp4", 180)])
def test_rotation_tag_is_applied_before_tracking(landmarker, face_renderer, image, tmp_path, name, rotation):
    results = list(landmarker.track(write_clip(tmp_path / name, [image] * 3, rotation)))
    assert [face.track_id for (face,) in results] == [0] * 3
    assert compute_mean_distance(results[-1][0].points, face_renderer.get_true_points()) < 3
    assert cv2.absdiff(cv2.VideoCapture(str(tmp_path / name)).read()[1][..., 0], image).mean() < 4


@pytest.mark.parametrize("rotation", [0, 90])
def test_flip_tag_is_applied(image, tmp_path, rotation):
    (frame,) = read_video(write_clip(tmp_path / "a.mp4", [image], rotation, flip=True))
    assert cv2.absdiff(frame.to_grey(), (16 + image * (219 / 255)).astype(np.uint8)).mean() < 4
    assert cv2.absdiff(frame.to_rgb()[..., 1], image).mean() < 4


def test_command_tracks_and_draws_video(face_renderer, tmp_path, capsys):
    clip = write_clip(tmp_path / "clip.mp4", [face_renderer.render_frame(4 * step) for step in range(6)], rotation=90)
    assert run_command([str(clip), "--draw", str(tmp_path)]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["frame"], line["width"], line["faces"][0]["track_id"]) for line in lines] == [
        (index, 640, 0) for index in range(6)
    ]
    drawn_frames = list(read_video(tmp_path / "clip.landmarks.mp4"))
    assert [frame.time for frame in drawn_frames] == pytest.approx([line["time"] for line in lines], abs=1e-3)
    assert drawn_frames[-1].time == pytest.approx(5 / 30, abs=1e-3)
    rows, columns = np.nonzero(np.ptp(drawn_frames[-1].to_rgb(), axis=2) > 60)
    expected_box = get_bounding_box(face_renderer.get_true_points(20))
    assert get_bounding_box(np.column_stack([columns, rows])) == pytest.approx(expected_box, abs=12)


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"})])
def test_truncated_video_is_reported_and_next_input_is_processed(face_renderer, tmp_path, capsys, name, options):
    frames = [face_renderer.render_frame(step) for step in range(30)]
    intact = write_clip(tmp_path / f"intact-{name}", frames, **options)
    (tmp_path / name).write_bytes(intact.read_bytes()[: intact.stat().st_size // 2])
    assert run_command([str(tmp_path / name), str(intact), "--model=fast"]) == 1
    stdout, stderr = capsys.readouterr()
    sources = [Path(json.loads(line)["source"]).name for line in stdout.splitlines()]
    assert 5 < sources.count(name) < 20
    assert sources.count(intact.name) == 30
    assert f"{name}: breaks after {sources.count(name)} frames" in stderr


def test_audio_longer_than_video_is_not_reported_as_truncation(image, tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        video, audio = container.add_stream("mpeg4", rate=30), container.add_stream("flac", rate=8000, layout="mono")
        audio_frame = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.int16), "s16", "mono")
        audio_frame.sample_rate, audio_frame.pts = 8000, 0
        for stream, frame in ((video, av.VideoFrame.from_ndarray(image, "gray")), (audio, audio_frame)):
            container.mux([*stream.encode(frame), *stream.encode()])
    assert len(list(read_video(tmp_path / "a.mkv"))) == 1


@pytest.mark.parametrize("content", [None, b"", b"hello" * 100], ids=["absent", "empty", "text"])
def test_tracking_non_video_file_raises(landmarker, tmp_path, content):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(EdgemarkError, match=r"a\.mp4: cannot be read as a video"):
        list(landmarker.track(tmp_path / "a.mp4"))


def test_unknown_codec_is_reported(image, tmp_path):
    content = write_clip(tmp_path / "a.mp4", [image]).read_bytes()
    (tmp_path / "a.mp4").write_bytes(b"zzzz".join(content.rsplit(b"avc1", 1)))
    with pytest.raises(EdgemarkError, match="codec is unknown"):
        list(read_video(tmp_path / "a.mp4"))


@pytest.mark.parametrize("frame_count", [2, 25])
def test_unwritable_drawing_does_not_lose_results(image, tmp_path, capsys, frame_count):
    (tmp_path / "a.landmarks.mp4").mkdir()
    clip = write_clip(tmp_path / "a.mp4", [image] * frame_count)
    assert run_command([str(clip), "--draw", str(tmp_path), "--model=fast"]) == 1
    stdout, stderr = capsys.readouterr()
    assert (stdout.count("\n"), stderr.count("cannot save the drawing")) == (frame_count, 1)


def test_videos_with_same_stem_get_distinct_pts_files(image, tmp_path):
    clips = [str(write_clip(tmp_path / name, [image] * count)) for name, count in (("a.mp4", 1), ("a.mkv", 2))]
    assert run_command([*clips, "--format=pts", f"--out={tmp_path}", "--model=fast"]) == 0
    assert {path.stem for path in tmp_path.glob("*.pts")} == {"a.000000", "a-2.000000", "a-2.000001"}
