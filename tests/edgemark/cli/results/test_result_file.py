import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edgemark import Landmarker
from edgemark.io.model_files import BUNDLED_DETECTOR, BUNDLED_MODELS
from tests.media import (
    limit_file_size,
    locate_packets,
    run_edgemark,
    write_image,
    write_version_1_inputs,
    write_video,
    zero_bytes,
)

VERSION_1 = Path(__file__).parents[3] / "fixtures" / "version_1"
for_both_formats = pytest.mark.parametrize("output", [Path("faces.jsonl"), Path("faces.csv")], ids=str)


@pytest.fixture(autouse=True)
def _enter_directory_with_image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("a.png")


def list_files():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


def read_rows(output):
    with output.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if output.suffix == ".csv" else map(json.loads, file))


def assert_rejected(output, *options, model="fast"):
    """Asserts that a run with `--out output` exits with status 2 and changes no file. Returns its stderr."""
    content, files = output.read_bytes(), list_files()
    status, _, stderr = run_edgemark("a.png", "--out", output, *options, model=model)
    assert (status, output.read_bytes(), list_files()) == (2, content, files)
    assert output.name in stderr
    return stderr


@pytest.mark.parametrize("options", [[], ["--resume"]], ids=["replace", "resume"])
@pytest.mark.parametrize(
    "content", ['{"source": "a.png", "label": "cat"}\n', '{"source": "a.png", "frame": 3}', '{"source":1}', "\n"]
)
def test_foreign_json_lines_are_not_overwritten(content, options):
    Path("faces.jsonl").write_text(content)
    assert "line 1" in assert_rejected(Path("faces.jsonl"), *options)


EDITS = {
    "a column": lambda text: re.sub(r"(\}?)\n", r', "name": "x"\1\n', text),
    "a field in the last line": lambda text: text[:-1] + ",x\n",
    "a comment line": lambda text: text + "# checked\n",
    "an unterminated comment": lambda text: text + "checked",
    "a missing field": lambda text: re.sub(r", ?192,", ",", text.replace(' "height":', ""), count=1),
}


@for_both_formats
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("edit", EDITS)
def test_edited_results_are_not_overwritten(output, version, edit):
    if version == 1:
        shutil.copy(VERSION_1 / output, output)
    else:
        run_edgemark("a.png", "a.png", "--out", output)
    output.write_text(EDITS[edit](output.read_text()))
    assert_rejected(output)
    assert_rejected(output, "--resume")


@for_both_formats
@pytest.mark.parametrize("line_end", ["\n", ""], ids=["terminated", "unterminated"])
def test_edited_value_fails_checksum_and_is_not_overwritten(output, line_end):
    run_edgemark("a.png", "--out", output)
    output.write_text(re.sub(r"(\d)\.\d\d,", r"\1.0,", output.read_text(), count=1)[:-1] + line_end)
    assert "checksum" in assert_rejected(output)


@for_both_formats
def test_unedited_results_of_any_version_and_model_are_replaced(output):
    shutil.copy(VERSION_1 / output, output)
    output.chmod(0o640)
    for model in ("sdn-cofw", "fast"):
        assert run_edgemark("a.png", "--out", output, model=model).status == 0
        assert [row["source"] for row in read_rows(output)] == ["a.png"]
    assert (list_files(), output.stat().st_mode & 0o777) == (["a.png", output.name], 0o640)


@for_both_formats
def test_version_2_only_appends_to_the_fields_of_version_1(output):
    run_edgemark("a.png", "--out", output)
    fields = [*read_rows(VERSION_1 / output)[0], "version", "model", "detector", "min_face", "done", "checksum"]
    assert list(read_rows(output)[0]) == fields


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_second_run_is_rejected_until_first_exits(stop_signal):
    os.mkfifo("pipe.png")
    command = [sys.executable, "-m", "edgemark", "pipe.png", "--out", "faces.jsonl"]
    Path("link.jsonl").symlink_to("faces.jsonl")
    with subprocess.Popen(command) as process, Path("pipe.png").open("wb"):  # returns once the first run reads
        results = [
            run_edgemark("a.png", "--out", *options) for options in (["faces.jsonl"], ["link.jsonl", "--resume"])
        ]
        process.send_signal(stop_signal)
    assert [(result.status, "another run" in result.stderr) for result in results] == [(2, True)] * 2
    if stop_signal == signal.SIGTERM:
        assert list_files() == ["a.png"]
    assert run_edgemark("a.png", "--out", "faces.jsonl").status == 0
    assert list_files() == ["a.png", "faces.jsonl", "link.jsonl"]


@for_both_formats
@pytest.mark.parametrize("free_bytes", [0, 4000])
def test_full_disk_restores_earlier_results(output, free_bytes):
    run_edgemark("a.png", "--out", output, "--min-face", 40)
    content = output.read_bytes()
    with limit_file_size(free_bytes):
        status, _, stderr = run_edgemark(*["a.png"] * 5, "--out", output)
    assert (status, output.read_bytes(), list_files()) == (2, content, ["a.png", output.name])
    assert f"{output}: File too large" in stderr


@for_both_formats
def test_full_disk_leaves_complete_lines_to_resume(output):
    arguments = [*["a.png"] * 5, "--out", output]
    with limit_file_size(4000):
        assert run_edgemark(*arguments).status == 2
    assert output.read_bytes().endswith(b"\n")
    assert run_edgemark(*arguments, "--resume").status == 0
    assert len(read_rows(output)) == 5


@pytest.mark.parametrize("free_bytes", [0, 300])
def test_full_disk_leaves_no_partial_pts_file_or_drawing(free_bytes):
    inputs = ["a.png", write_video("b.mkv", timestamps=range(2))]
    run_edgemark(*inputs, "--draw", "drawn")
    contents = {name: Path(name).read_bytes() for name in list_files()}
    with limit_file_size(free_bytes):
        status, _, stderr = run_edgemark(*inputs, "--format", "pts", "--out", "points", "--draw", "drawn")
    assert (status, stderr.count("File too large")) == (1, 5)
    assert {name: Path(name).read_bytes() for name in list_files()} == contents


def test_header_only_file_is_kept_when_input_is_missing():
    header = (VERSION_1 / "faces.csv").read_bytes().splitlines(keepends=True)[0]
    Path("faces.csv").write_bytes(header)
    assert run_edgemark("absent.png", "--out", "faces.csv", "--resume").status == 1
    assert Path("faces.csv").read_bytes() == header


def test_empty_pts_file_is_replaced():
    Path("a.pts").touch()
    assert run_edgemark("a.png", "--format", "pts", "--out", ".").status == 0
    assert Path("a.pts").read_text().count("\n") == 72


def test_draw_replaces_drawings_of_any_version_and_nothing_else():
    inputs = [write_image("t.png"), write_video("t.mkv", timestamps=range(2))]
    Path("drawn").mkdir()
    for path in VERSION_1.glob("t.landmarks.*"):
        shutil.copy(path, "drawn")
    for _ in range(2):
        assert run_edgemark(*inputs, "--draw", "drawn").status == 0
    assert Image.open("drawn/t.landmarks.jpg").size == (240, 192)
    foreign = [write_image("drawn/t.landmarks.jpg"), write_video("drawn/t.landmarks.mp4", timestamps=range(2))]
    contents = [path.read_bytes() for path in foreign]
    status, lines, stderr = run_edgemark(*inputs, "--draw", "drawn")
    assert (status, len(lines), stderr.count("is not a drawing")) == (1, 3, 2)
    assert [path.read_bytes() for path in foreign] == contents


@for_both_formats
def test_resuming_after_any_line_equals_an_uninterrupted_run(output):
    inputs = write_version_1_inputs()
    start, size = locate_packets(write_video("damaged.mov", "mjpeg", range(3)))[1]
    zero_bytes("damaged.mov", start, start + size)
    arguments = [inputs[0], "damaged.mov", *inputs[1:], "--out", output]
    expected = run_edgemark(*arguments)
    content, files = output.read_bytes(), list_files()
    assert expected.status == 1
    for index, match in enumerate(re.finditer(b"\n", content)):
        output.write_bytes(content[: match.end() + [0, -1, 50][index % 3]])
        assert run_edgemark(*arguments, "--resume") == expected
        assert (output.read_bytes(), list_files()) == (content, files)


@for_both_formats
@pytest.mark.parametrize("name", ["b.avi", "b.tif"])
def test_resume_completes_partly_read_input_at_its_original_position(output, name):
    path = write_video(name, "mjpeg", range(6)) if name == "b.avi" else write_image(name, *range(6))
    arguments, content = [name, "a.png", "--out", output], path.read_bytes()
    run_edgemark(*arguments)
    expected = output.read_bytes()
    path.write_bytes(content[: len(content) * 3 // 5])
    assert run_edgemark(*arguments).status == 1
    partial_content = output.read_bytes()
    assert len(read_rows(output)) > 2
    for _ in ("damaged", "missing"):
        assert (run_edgemark(*arguments, "--resume").status, output.read_bytes()) == (1, partial_content)
        path.unlink(missing_ok=True)
    path.write_bytes(content)
    assert (run_edgemark(*arguments, "--resume").status, output.read_bytes()) == (0, expected)


def test_resume_skips_finished_video_unless_its_drawing_is_missing(monkeypatch):
    arguments = [write_video("b.mkv", timestamps=range(2)), "--out", "faces.csv", "--resume", "--draw", "drawn"]
    run_edgemark(*arguments)
    content = Path("faces.csv").read_bytes()
    shutil.rmtree("drawn")
    assert run_edgemark(*arguments).status == 0
    assert Path("drawn/b.landmarks.mp4").exists()
    monkeypatch.delattr(Landmarker, "create_tracker")
    assert (run_edgemark(*arguments).status, Path("faces.csv").read_bytes()) == (0, content)


@for_both_formats
def test_resume_rejects_different_settings(output):
    run_edgemark("a.png", "--out", output)
    assert "written with --model fast, and this run has --model sdn" in assert_rejected(output, "--resume", model="sdn")
    assert "--min-face unset, and this run has --min-face 40" in assert_rejected(output, "--resume", "--min-face", 40)
    Path("other.onnx").write_bytes(BUNDLED_DETECTOR.read_bytes() + b"\x32\x01x")  # with a doc_string
    assert "--detector sha256" in assert_rejected(output, "--resume", "--detector", "other.onnx")
    shutil.copy(BUNDLED_MODELS["fast"], "copy.zip")
    assert run_edgemark("a.png", "--out", output, "--resume", model="copy.zip").status == 0


@for_both_formats
def test_version_1_is_resumed_only_with_its_settings(output):
    shutil.copy(VERSION_1 / output, output)
    inputs = write_version_1_inputs()
    assert "does not reproduce" in assert_rejected(output, "--resume", model="accurate")
    assert "does not reproduce" in assert_rejected(output, "--resume", "--min-face", 40)
    arguments = [*inputs, write_image("z.png"), "--out"]
    assert run_edgemark(*arguments, output, "--resume").status == 0
    run_edgemark(*arguments, fresh_output := output.with_stem("fresh"))
    keys = ("source", "frame", "model", "done")
    np.testing.assert_equal(
        *([[row[key] for key in keys] for row in read_rows(path)] for path in (output, fresh_output))
    )
    assert read_rows(VERSION_1 / output)[0].items() <= read_rows(output)[0].items()


@pytest.mark.parametrize(("outlier_count", "expected_status"), [(2, 0), (3, 2)])
def test_version_1_is_resumed_with_at_most_one_third_outliers(outlier_count, expected_status):
    line = json.loads((VERSION_1 / "faces.jsonl").read_text().splitlines()[0])
    names = [shutil.copy(line["source"], f"{index}.png") for index in range(6)]
    outlier = line | {"faces": [face | {"box": [value + 9 for value in face["box"]]} for face in line["faces"]]}
    lines = [(outlier if index < outlier_count else line) | {"source": name} for index, name in enumerate(names)]
    Path("faces.jsonl").write_text("".join(json.dumps(fields) + "\n" for fields in lines))
    assert run_edgemark(*names, "--out", "faces.jsonl", "--resume").status == expected_status


@for_both_formats
def test_version_1_without_its_inputs_is_not_resumed(output):
    shutil.copy(VERSION_1 / output, output)
    Path("a.png").unlink()
    assert "cannot be read to check" in assert_rejected(output, "--resume")
