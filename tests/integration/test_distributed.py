"""Training with several ranks, compared with one."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from edgemark import EdgemarkError
from tests import rank_functions
from tests.support import ROOT, SDN_RUN_NAME, run_make
from tools.engine.distributed import LaunchConfig, launch_ranks


@pytest.mark.parametrize(("name", "ranks"), [("sdn", 2), ("heatmap", 3), ("mdn", 2)])
def test_n_ranks_give_the_update_of_one_with_iter_size_n(synthetic_lmdbs, tmp_path, name, ranks):
    def compute_update(launch, batch_size, iter_size):
        return launch_ranks(
            launch,
            partial(rank_functions.compute_two_updates, name, synthetic_lmdbs[name], batch_size, iter_size, launch),
            tmp_path,
        )

    def compute_relative_distance(a, b):
        return np.linalg.norm(a - b) / np.linalg.norm(b)

    distributed, single = (
        compute_update(LaunchConfig(rank_count=ranks), 2 * ranks, 1),
        compute_update(LaunchConfig(), 2, ranks),
    )
    assert compute_relative_distance(distributed, single) < 2e-3
    assert compute_relative_distance(compute_update(LaunchConfig(), 2, 1), single) > 0.1, (
        "the comparison must notice other samples"
    )


@pytest.mark.parametrize(("failure", "message"), [("killed", "process has died"), ("raises", "disk is full")])
def test_failing_rank_ends_the_run_with_a_message(tmp_path, failure, message):
    with pytest.raises(EdgemarkError, match=message):
        launch_ranks(LaunchConfig(rank_count=2), partial(rank_functions.fail_in_last_rank, failure), tmp_path)


def test_rank_count_must_divide_the_batch_size(tmp_path):
    process = run_make(SDN_RUN_NAME, "BUDGET=smoke", f"OUT={tmp_path}", "RANKS=3")
    assert "RANKS=3 must divide the batch size, 8" in process.stderr
    assert "Traceback" not in process.stderr


def test_host_file_gives_the_weights_of_local_ranks(tmp_path):
    """MPI's launcher for clusters listens on every interface, so it gets a network with only loopback."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("cannot create a network namespace")
    (tmp_path / "hosts").write_text("\ufeff127.0.0.1:1\r\n\r\n127.0.0.2:1")

    def train_weights(directory_name, *options):
        train = [sys.executable, "-m", "tools.train", SDN_RUN_NAME, "--budget=smoke", "--iterations=3", "--ranks=2"]
        environment = {**os.environ, "HYDRA_LAUNCHER": "fork", "HYDRA_IFACE": "lo"}
        command = [*isolated, *train, f"--out={tmp_path / directory_name}", *options]
        subprocess.run(command, cwd=ROOT, env=environment, check=True, timeout=120)
        return (tmp_path / directory_name / "smoke" / SDN_RUN_NAME / "snapshot_iter_3.caffemodel").read_bytes()[
            -100_000:
        ]

    assert train_weights("cluster", f"--hosts={tmp_path / 'hosts'}") == train_weights("local")


def test_warmup_scales_the_first_update(synthetic_lmdbs, tmp_path):
    full, scaled = (
        launch_ranks(
            LaunchConfig(), partial(rank_functions.compute_first_update, synthetic_lmdbs["sdn"], count), tmp_path
        )
        for count in (0, 4)
    )
    assert np.abs(full).max() > 1e-4
    assert np.abs(scaled - full / 4).max() < 1e-7
