"""Resuming a run that an earlier version interrupted. See tests/fixtures/version_1/README.md."""

import shutil

import pytest

from edgemark.backends.pycaffe import read_stored_net
from tests.support import run_make
from tests.test_stored_formats import EXPECTED, VERSION_1
from tools.engine.run_directory import read_run_state


def test_version_1_run_resumes_to_the_same_weights(tmp_path):
    expected, run_directory = EXPECTED["interrupted_run.zip"], tmp_path / "smoke" / "sdn-300w-adam"
    shutil.unpack_archive(VERSION_1 / "interrupted_run.zip", tmp_path)
    result = run_make("sdn-300w-adam", "BUDGET=smoke", "ITERATIONS=4", "SNAPSHOT=2", f"OUT={tmp_path}")
    assert result.returncode == 0, result.stderr
    state = read_run_state(run_directory)
    assert state["settings"] == expected["final_settings"]
    assert [start["iteration"] for start in state["starts"]] == [0, 2]
    assert state["curve"] == [pytest.approx(point, rel=1e-4) for point in expected["final_curve"]]
    biases = read_stored_net(run_directory / "sdn-300w-adam.onnx").weights["fc2.1"]
    assert biases == pytest.approx(expected["final_biases"], abs=1e-5)  # the last two updates move them by about 5e-4
