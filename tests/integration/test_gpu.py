"""The GPU against the CPU: `make test-gpu`. Without a GPU, only the error messages are tested."""

import subprocess
import sys
import zipfile
from functools import partial

import numpy as np
import pytest
import skimage.data

from edgemark import Landmarker
from edgemark.backends import BACKENDS, load_net
from edgemark.io.model_files import BUNDLED_MODELS
from edgemark.io.model_metadata import MdnMetadata
from tests import rank_functions
from tests.support import ASTRONAUT, assert_landmarkers_agree, run_make
from tools.engine.distributed import LaunchConfig, launch_ranks


def compute_max_relative_error(actual, expected):
    """Returns the largest of the blobs' errors, each relative to its expected norm, and that blob's name."""
    assert actual.keys() == expected.keys()
    assert all(np.isfinite(values).all() for values in [*actual.values(), *expected.values()])
    return max(
        (float(np.linalg.norm(actual[key] - values) / max(np.linalg.norm(values), 1e-12)), key)
        for key, values in expected.items()
    )


# Rounding flips a few ReLUs and pooling maxima, so gradients agree less closely than outputs.
@pytest.mark.gpu
@pytest.mark.parametrize("name", rank_functions.NETS)
def test_outputs_and_gradients_match_the_cpu(synthetic_lmdbs, tmp_path, name):
    def run_net(device, **environment):
        launch = LaunchConfig(device=device, worker_count=0)
        return launch_ranks(
            launch,
            partial(rank_functions.compute_outputs_and_gradients, name, synthetic_lmdbs[name], launch),
            tmp_path,
            environment,
        )

    expected = run_net("cpu")
    float32_errors = list(map(compute_max_relative_error, run_net("cuda", NVIDIA_TF32_OVERRIDE="0"), expected))
    tf32_errors = list(map(compute_max_relative_error, run_net("cuda"), expected))
    print(f"{name}: outputs and gradients in float32 {float32_errors}, with TF32 {tf32_errors}")
    assert float32_errors[0][0] < 1e-4
    assert float32_errors[1][0] < 2e-2
    assert tf32_errors[0][0] < 1e-2
    assert tf32_errors[1][0] < 0.2


@pytest.mark.gpu
def test_two_ranks_give_the_update_of_one_with_iter_size_2(synthetic_lmdbs, tmp_path):
    def compute_update(launch, *, batch_size, iter_size):
        return launch_ranks(
            launch,
            partial(rank_functions.compute_two_updates, "sdn", synthetic_lmdbs["sdn"], batch_size, iter_size, launch),
            tmp_path,
        )

    actual = compute_update(LaunchConfig(device="cuda", rank_count=2, worker_count=2), batch_size=8, iter_size=1)
    expected = compute_update(LaunchConfig(device="cuda", worker_count=0), batch_size=4, iter_size=2)
    assert np.linalg.norm(actual - expected) < 1e-2 * np.linalg.norm(expected)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("model", BUNDLED_MODELS)
def test_pipeline_matches_the_cpu(astronaut, model, backend):
    images = [astronaut, astronaut[:, ::-1], astronaut[::3, ::3], skimage.data.camera()]
    assert_landmarkers_agree(Landmarker(model), Landmarker(model, backend, "cuda"), images)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", BACKENDS)
def test_inference_uses_float32(backend):
    """TF32 would give a relative error of about 1e-3."""
    net = zipfile.Path(BUNDLED_MODELS["eemd"], "eemd-lpa-0to90-mdn.onnx")
    batch = np.random.default_rng(0).random((3, 2, 96, 96), np.float32)
    _, expected = load_net(net, MdnMetadata)(batch)
    _, actual = load_net(net, MdnMetadata, backend=backend, threads=1, device="cuda")(batch)
    assert np.linalg.norm(actual - expected) < 3e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("target", ["demo", "sdn", "detector", "eval", "bench", "bench-train", "test-gpu"])
def test_make_without_a_gpu_fails_and_writes_nothing(tmp_path, monkeypatch, target):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    process = run_make("--silent", target, "DEVICE=cuda", f"OUT={tmp_path}", f"RESULTS={tmp_path}")
    (line,) = (line for line in process.stderr.splitlines() if not line.startswith("make"))
    assert line.startswith("error: device 'cuda' needs an NVIDIA GPU")
    assert process.returncode != 0
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("backend", BACKENDS)
def test_command_without_a_gpu_prints_one_error_line(monkeypatch, backend):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-m", "edgemark", ASTRONAUT, "--device=cuda", f"--backend={backend}"]
    process = subprocess.run(command, capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert (process.returncode, process.stdout) == (2, "")
    assert "needs an NVIDIA GPU" in line
