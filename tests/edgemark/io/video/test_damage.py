import itertools
from pathlib import Path
from types import SimpleNamespace

import av
import av.logging
import numpy as np
import pytest
from av.stream import Disposition

from edgemark import EdgemarkError, Landmarker
from edgemark.io.video.files import read_video
from tests.media import create_frame, locate_packets, run_edgemark, write_video, zero_bytes

FORMATS = [
    ("a.mp4", "libx264"),
    ("a.mkv", "libx264"),
    ("a.webm", "libvpx"),
    ("a.ts", "libx264"),
    ("a.ts", "mpeg2video"),
    ("a.wmv", "wmv2"),
    ("a.flv", "flv"),
    ("a.flv", "libx264"),
    ("a.avi", "mjpeg"),
    ("a.avi", "libx264"),
]
VARIABLE_TIMESTAMPS = [0, 1, 2, 9, 10, 11, 40, 41, 90, 91, 92, 130]


@pytest.fixture(autouse=True)
def _enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_streamable_video(name, codec):
    """Writes a video with its index first, so that it can be opened after truncation."""
    return write_video(name, codec, **({"movflags": "faststart"} if name == "a.mp4" else {}))


def read_frames(path):
    """Returns each frame's pixels by index, and the error message or None."""
    frames = {}
    try:
        for frame in read_video(path):
            frames[frame.frame_index] = frame.to_grey().tobytes()
    except EdgemarkError as error:
        return frames, str(error)
    return frames, None


@pytest.mark.parametrize(("name", "codec"), [*FORMATS, ("a.mpg", "mpeg2video"), ("a.h264", "libx264")])
@pytest.mark.parametrize(
    ("timestamps", "rate"),
    [(range(5), 1), ([0], 1), (VARIABLE_TIMESTAMPS, 30), (range(300, 312), 30)],
    ids=["1 fps", "one frame", "variable rate", "late start"],
)
def test_intact_video_reports_no_damage(name, codec, timestamps, rate):
    frames = list(read_video(write_video(name, codec, timestamps, rate)))
    assert [frame.frame_index for frame in frames] == list(range(len(timestamps)))
    assert frames[0].time == 0
    assert all(first.time < second.time for first, second in itertools.pairwise(frames))


def test_edit_list_that_drops_lead_in_is_not_damage():
    frames, error = read_frames(write_video("a.mp4", timestamps=range(-13, 17)))
    assert (list(frames), error) == (list(range(17)), None)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "aac", {}),
        ("a.mp4", "aac", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", "ac3", {}),
        ("a.mkv", "ac3", {"live": "1"}),
        ("a.flv", "aac", {}),
        ("a.flv", "aac", {"flvflags": "no_duration_filesize"}),
        ("a.wmv", "wmav2", {}),
        ("a.avi", "ac3", {}),
        ("a.ts", "aac", {}),
    ],
)
def test_longer_audio_is_not_damage(name, codec, options):
    def add_audio(stream):
        audio = stream.container.add_stream(codec, rate=44100, layout="mono")
        audio.codec_context.bit_rate = 64000
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 88200), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 44100, 0
        stream.container.mux([*audio.encode(silence), *audio.encode()])

    video_codec = "wmv2" if name == "a.wmv" else "libx264"
    frames, error = read_frames(write_video(name, video_codec, range(6), configure=add_audio, **options))
    assert (list(frames), error) == (list(range(6)), None)


def test_cover_art_is_not_selected_as_video_track():
    with av.open("a.mp4", "w") as container:
        for codec, pixel_format, frame_count in (("mjpeg", "yuvj420p", 1), ("mpeg4", "yuv420p", 4)):
            stream = container.add_stream(codec, rate=30)
            stream.codec_context.pix_fmt = pixel_format
            if frame_count == 1:
                stream.disposition = Disposition.attached_pic
        for stream, frame_count in zip(container.streams, (1, 4), strict=True):
            for shift in range(frame_count):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(create_frame(shift), "rgb24")))
            container.mux(stream.encode())
    frames, error = read_frames("a.mp4")
    assert (list(frames), error) == ([0, 1, 2, 3], None)


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
def test_joined_or_mid_stream_broadcasts_are_not_damaged(codec):
    content = write_video("a.ts", codec, range(30)).read_bytes()
    Path("joined.ts").write_bytes(content * 2)
    frames, error = read_frames("joined.ts")
    assert (list(frames), error) == (list(range(60)), None)
    Path("late.ts").write_bytes(content[locate_packets("a.ts")[4][0] :])
    frames, error = read_frames("late.ts")
    assert (len(frames) >= 20, error) == (True, None)


@pytest.mark.parametrize(("name", "codec"), [*FORMATS, ("a.y4m", "rawvideo"), ("a.h264", "libx264")])
def test_truncation_is_reported_after_decodable_frames(name, codec):
    intact, _ = read_frames(write_streamable_video(name, codec))
    start, size = locate_packets(name)[30]
    Path(name).write_bytes(Path(name).read_bytes()[: start + size // 2])
    frames, error = read_frames(name)
    assert error.startswith(name)
    assert [frames[index] for index in range(27)] == [intact[index] for index in range(27)]


@pytest.mark.parametrize(("name", "codec"), [(name, codec) for name, codec in FORMATS if name != "a.ts"])
def test_truncation_at_packet_boundary_is_detected_from_header(name, codec):
    write_streamable_video(name, codec)
    start, size = locate_packets(name)[30 if name in ("a.flv", "a.wmv") else 29]
    Path(name).write_bytes(Path(name).read_bytes()[: start if name in ("a.flv", "a.wmv") else start + size])
    assert f"{name}: breaks after" in read_frames(name)[1]


def test_truncated_mjpeg_avi_fails_the_command():
    content = write_video("a.avi", "mjpeg").read_bytes()
    Path("a.avi").write_bytes(content[: len(content) // 2])
    status, lines, stderr = run_edgemark("a.avi")
    assert status == 1
    assert [line["frame"] for line in lines] == list(range(len(lines)))
    assert f"a.avi: breaks after {len(lines)} frames" in stderr


@pytest.mark.parametrize(("name", "codec"), FORMATS)
def test_frames_after_zeroed_range_keep_their_indices(name, codec):
    intact, _ = read_frames(write_video(name, codec))
    packets = locate_packets(name)
    zero_bytes(name, packets[22][0] + 40, packets[33][0] + 40)
    frames, error = read_frames(name)
    assert f"{name}: is damaged" in error
    assert len(frames) < 55
    assert max(frames) == 59
    assert all(frames[index] == intact[index] for index in [*range(15), *range(50, 60)])


def remove_bytes(path, start, end):
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[:start] + content[end:])


def read_times(path):
    """Returns each frame's time by index, for a file that must be damaged."""
    times = {}
    with pytest.raises(EdgemarkError, match=r"is damaged|breaks after"):
        times.update((frame.frame_index, frame.time) for frame in read_video(path))
    return times


@pytest.mark.parametrize("damage", [zero_bytes, remove_bytes])
def test_loss_of_any_asf_packet_is_reported_and_preserves_indices(damage):
    frames = [av.VideoFrame.from_ndarray(create_frame(), "rgb24") for _ in range(60)]
    content = write_video("a.wmv", "wmv2", rate=25, frames=frames, packet_size="3200").read_bytes()
    packets = locate_packets("a.wmv")
    for start in range(packets[10][0], packets[40][0], 3200):
        Path("a.wmv").write_bytes(content)
        damage("a.wmv", start, start + 3200)
        times = read_times("a.wmv")
        assert times == pytest.approx({index: index / 25 for index in times})


@pytest.mark.parametrize(
    ("name", "codec", "damage"),
    [("a.flv", "flv", remove_bytes), ("a.flv", "libx264", remove_bytes), ("a.mxf", "mpeg2video", zero_bytes)],
)
def test_frames_after_packet_loss_keep_their_indices(name, codec, damage):
    intact, _ = read_frames(write_video(name, codec, rate=25))
    packets = locate_packets(name)
    damage(name, packets[23][0], packets[27][0])
    frames, error = read_frames(name)
    assert f"{name}: is damaged" in error
    assert all(frames[index] == intact[index] for index in [*range(15), *range(40, 60)])


def test_packets_removed_from_mxf_are_reported():
    packets = locate_packets(write_video("a.mxf", "mpeg2video", rate=25))
    remove_bytes("a.mxf", packets[23][0], packets[25][0])
    assert "its header states 60 frames" in read_frames("a.mxf")[1]


@pytest.mark.parametrize(("name", "codec"), [("a.flv", "flv"), ("a.wmv", "wmv2")])
def test_truncated_variable_rate_video_has_consecutive_indices(name, codec):
    start, _ = locate_packets(write_video(name, codec, VARIABLE_TIMESTAMPS))[-1]
    Path(name).write_bytes(Path(name).read_bytes()[:start])
    times = read_times(name)
    assert len(times) > 6
    assert list(times) == list(range(len(times)))


def test_variable_rate_wmv_without_index_is_not_damaged():
    content = write_video("a.wmv", "wmv2", VARIABLE_TIMESTAMPS).read_bytes()
    Path("a.wmv").write_bytes(content[: content.rindex(bytes.fromhex("90080033b1e5cf11"))])
    frames, error = read_frames("a.wmv")
    assert (list(frames), error) == (list(range(12)), None)


def test_transport_stream_with_zeroed_second_half_is_reported():
    start, _ = locate_packets(write_video("a.ts"))[30]
    zero_bytes("a.ts", start, Path("a.ts").stat().st_size)
    assert "a.ts: breaks after 30 frames" in read_frames("a.ts")[1]


def test_dv_file_truncated_inside_frame_is_reported():
    frames = [av.VideoFrame.from_ndarray(create_frame(n), "rgb24").reformat(720, 576) for n in range(3)]
    content = write_video("a.dv", "dvvideo", rate=25, frames=frames).read_bytes()
    assert read_frames("a.dv")[1] is None
    Path("a.dv").write_bytes(content[:-70_000])
    assert read_frames("a.dv")[1] == "a.dv: breaks after 2 frames: it ends inside a frame"


@pytest.mark.parametrize("name", ["a.ts", "a.m2ts", "a.flv"])
@pytest.mark.parametrize("timestamps", [range(60), VARIABLE_TIMESTAMPS], ids=["constant rate", "variable rate"])
def test_trailing_zero_padding_is_not_damage(name, timestamps):
    Path(name).write_bytes(write_video(name, timestamps=timestamps).read_bytes() + bytes(512))
    frames, error = read_frames(name)
    assert (list(frames), error) == (list(range(len(timestamps))), None)


def test_avi_written_to_pipe_is_not_damaged():
    with Path("a.avi").open("wb") as file, av.open(SimpleNamespace(write=file.write), "w", "avi") as container:
        stream = container.add_stream("mpeg4", rate=30)
        for shift in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(create_frame(shift), "rgb24")))
        container.mux(stream.encode())
    frames, error = read_frames("a.avi")
    assert (list(frames), error) == ([0, 1, 2], None)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("packet_index", [12, 57, 59])
def test_one_corrupt_packet_drops_one_frame(codec, packet_index):
    start, _ = locate_packets(write_video("a.mp4", codec))[packet_index]
    zero_bytes("a.mp4", start, start + 8)
    frames, error = read_frames("a.mp4")
    assert len(frames) == 59
    assert "a.mp4: is damaged" in error


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_variable_rate_video_keeps_indices_after_corrupt_packet(name):
    intact, _ = read_frames(write_video(name, "mjpeg", VARIABLE_TIMESTAMPS))
    start, size = locate_packets(name)[2]
    zero_bytes(name, start + 8, start + size)
    del intact[2]
    assert read_frames(name)[0] == intact


def test_track_and_command_agree_on_indices_after_zeroed_range():
    packets = locate_packets(write_video("a.mkv", "mjpeg", cluster_time_limit="100"))
    zero_bytes("a.mkv", packets[20][0] - 4, packets[30][0])
    results = []
    with pytest.raises(EdgemarkError, match=r"a\.mkv: is damaged"):
        results.extend(Landmarker("fast").track("a.mkv"))
    status, lines, _ = run_edgemark("a.mkv")
    assert (status, len(results), results[25]) == (1, 60, [])
    assert [line["frame"] for line in lines] == [index for index, faces in enumerate(results) if faces]
    assert results[0][0].points[:, 0].mean() - results[50][0].points[:, 0].mean() == pytest.approx(50, abs=1)


def test_ffmpeg_log_settings_are_restored():
    read_frames(write_video("a.ts", timestamps=range(3)))
    assert (av.logging.get_level(), av.logging.get_skip_repeated()) == (None, True)
