"""ONNX Runtime's telemetry is off. When it is on, its import stores a device id and an upload queue in HOME."""

import os
import shutil
import subprocess
import sys

import onnxruntime
import pytest

from edgemark import Landmarker
from tests.support import ASTRONAUT, ROOT

LIBRARY_SCRIPT = """
import os, sys
from pathlib import Path

def reject_socket(event, arguments):
    assert not event.startswith("socket."), event

sys.addaudithook(reject_socket)
from edgemark import Landmarker

assert len(Landmarker("fast")("image.jpg")) == 1
assert not [file for file in Path("/proc/self/fd").glob("[3-9]*") if file.is_socket()]
"""
ENTRY_POINTS = {
    "library": ("-c", LIBRARY_SCRIPT),
    "command": ("-m", "edgemark", "image.jpg", "--model", "fast"),
    "onnxruntime_imported_after_edgemark": ("-c", "import edgemark, onnxruntime"),
    "data_preparation": ("-c", "import data_prep.samplers.landmark"),
    "benchmark": ("-m", "tools.bench", "--help"),
}


def list_written_files(arguments, directory, **variables):
    """Runs Python in `directory`, with a minimal environment: ONNX Runtime also turns telemetry off under `CI`."""
    shutil.copy(ASTRONAUT, image_path := directory / "image.jpg")
    environment = {
        "HOME": str(directory),
        "TMPDIR": str(directory),
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(ROOT),
        "PYTHONDONTWRITEBYTECODE": "1",
        **variables,
    }
    result = subprocess.run([sys.executable, *arguments], cwd=directory, env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr
    return [path for path in directory.rglob("*") if path != image_path]


@pytest.mark.parametrize("arguments", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
def test_entry_point_writes_no_telemetry(arguments, tmp_path):
    assert list_written_files(arguments, tmp_path) == []


@pytest.mark.parametrize("value", ["", "0"])
def test_inherited_variable_does_not_enable_telemetry(value, tmp_path):
    assert list_written_files(ENTRY_POINTS["command"], tmp_path, ORT_DISABLE_TELEMETRY=value) == []


def test_events_are_disabled_before_every_session_is_created(monkeypatch):
    calls, create_session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "disable_telemetry_events", lambda: calls.append("disable"))
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *arguments: calls.append("create") or create_session(*arguments)
    )
    Landmarker("fast", threads=1)
    assert calls == ["disable", "create"] * 2
