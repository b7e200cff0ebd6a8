"""Measures training throughput, data layer included, against stock Caffe, PyTorch and the CPU's limit.

In each round, each framework runs in a separate process, with the same net, solver, batch size and CPUs.
"""

import argparse
import os
import statistics
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from data_prep.synthetic.faces import ensure_synthetic_data
from edgemark.backends import check_device
from edgemark.backends.pycaffe import check_caffe_supports
from edgemark.errors import EdgemarkError
from edgemark.parallel import get_cpu_count
from tools.bench.results import TrainingBenchResult, TrainingSpeed
from tools.bench.tables import format_training_speed
from tools.bench.training_trial import TrainingTrial, TrialResult, measure_peak_flops
from tools.common.arguments import add_device_option, add_results_option, create_int_parser
from tools.common.entry_point import run_main
from tools.common.results import get_result_name, write_result
from tools.common.system_info import describe_hardware, get_blas_environment
from tools.engine.distributed import LaunchConfig, launch_ranks
from tools.experiments.synthetic_lmdbs import build_synthetic_lmdbs

SMALL_NETS, LARGE_NETS = ("sdn", "heatmap"), ("mdn", "cdn")
_LOSS_TOLERANCE = 0.03  # relative; the frameworks' dropout masks differ


def list_trials(arguments: argparse.Namespace, net_name: str, lmdb_path: Path) -> dict[str, list[TrainingTrial]]:
    """Returns each framework's configurations of ranks, workers and threads. Its fastest one is reported."""
    create_trial, cpu_count = partial(TrainingTrial, net_name=net_name, lmdb_path=lmdb_path), get_cpu_count()
    if arguments.device == "cuda":
        launches = [LaunchConfig(device="cuda")]
        trials = {"ours": [create_trial(launch=launches[0])]}
    elif (arguments.stock / "caffe").is_dir():
        launches = [LaunchConfig(worker_count=0), LaunchConfig(worker_count=1)]
        threaded = [create_trial(launch=launch, threads=cpu_count) for launch in launches]
        trials = {
            "ours": [create_trial(launch=LaunchConfig(rank_count=cpu_count))],
            "stock": [*threaded, create_trial(launch=launches[1])],
        }
    else:
        raise EdgemarkError(f"--stock {arguments.stock}: has no build of Caffe; run `make bench-train` in a git clone")
    if arguments.torch.is_dir() or find_spec("torch"):  # a Docker image or a bundle has no PyTorch
        trials["pytorch"] = [create_trial(launch=launch, threads=cpu_count, use_torch=True) for launch in launches]
    return trials


def measure_training_speed(arguments: argparse.Namespace, directory: Path) -> TrainingBenchResult:
    """Runs all trials in interleaved rounds, on synthetic data that it writes to `directory`."""
    lmdb_paths = build_synthetic_lmdbs(ensure_synthetic_data(directory / "data"), directory)
    package_directories = {"ours": None, "stock": arguments.stock, "pytorch": arguments.torch}
    is_cpu, blas_environment = arguments.device == "cpu", get_blas_environment()

    def run_trials(framework: str, trials: Sequence[TrainingTrial]) -> TrialResult:
        path = os.pathsep.join(map(str, filter(None, [package_directories[framework], os.environ.get("PYTHONPATH")])))
        environment = {**blas_environment, "PYTHONPATH": path}
        results = [launch_ranks(trial.launch, trial, directory, environment) for trial in trials]
        return max(results, key=lambda result: result.samples_per_second)

    rounds: dict[str, list[dict[str, TrialResult]]] = {name: [] for name in SMALL_NETS + LARGE_NETS}
    peak_flops = 0.0
    for index in range(arguments.rounds):
        for name in rounds:
            print(f"round {index + 1} of {arguments.rounds}: {name}", file=sys.stderr)
            trials = list_trials(arguments, name, lmdb_paths[name])
            rounds[name].append({framework: run_trials(framework, trials[framework]) for framework in trials})
        if is_cpu:
            launch = LaunchConfig(rank_count=get_cpu_count())
            peak_flops = max(peak_flops, launch_ranks(launch, measure_peak_flops, directory, blas_environment))

    nets = {name: _summarise_rounds(name, rounds[name], peak_flops) for name in rounds}
    result: TrainingBenchResult = {
        "protocol": f"The median of {arguments.rounds} interleaved rounds, on generated faces, data layer included.",
        "hardware": describe_hardware(arguments.device, get_cpu_count() if is_cpu else 1),
        "versions": pytorch.versions if (pytorch := rounds["sdn"][0].get("pytorch")) else {},
        "nets": nets,
    }
    if is_cpu:
        result["blas_kernel"], result["gigaflops"] = blas_environment.get("OPENBLAS_CORETYPE"), round(peak_flops / 1e9)
        rates = {name: net["samples_a_second"] for name, net in nets.items()}
        result["small"], result["large"] = (
            round(min(rates[name]["ours"] / rates[name]["stock"] for name in names), 2)
            for names in (SMALL_NETS, LARGE_NETS)
        )
    return result


def _summarise_rounds(net_name: str, rounds: Sequence[Mapping[str, TrialResult]], peak_flops: float) -> TrainingSpeed:
    first = rounds[0]
    reference = first.get("stock", first["ours"])  # a single rank, which samples the same batch as PyTorch
    if (pytorch := first.get("pytorch")) and not abs(pytorch.first_loss / reference.first_loss - 1) < _LOSS_TOLERANCE:
        raise EdgemarkError(
            f"{net_name}: the first loss is {pytorch.first_loss:.4g} in PyTorch and {reference.first_loss:.4g} in "
            "Caffe; make tools/bench/torch_baseline.py compute the same net"
        )
    rates = {name: statistics.median(results[name].samples_per_second for results in rounds) for name in first}
    if peak_flops:
        rates["limit"] = peak_flops / reference.flops_per_sample
    return {"batch_size": reference.batch_size, "samples_a_second": {name: round(rates[name], 1) for name in rates}}


def main() -> None:
    """Runs `make bench-train`."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_device_option(parser)
    add_results_option(parser)
    parser.add_argument("--out", type=Path, default=Path("out"))
    parser.add_argument("--stock", type=Path, required=True, help="the directory of stock Caffe's build")
    parser.add_argument("--torch", type=Path, required=True, help="the directory in which PyTorch is installed")
    parser.add_argument("--rounds", type=create_int_parser(1), default=3)
    arguments = parser.parse_args()
    check_device(arguments.device)
    check_caffe_supports(arguments.device)
    result = measure_training_speed(arguments, arguments.out / "bench-train")
    write_result(arguments.results, get_result_name("bench-train", arguments.device), result)
    print(format_training_speed(result))
    if "small" in result:
        print(f"small {result['small']:.2f} large {result['large']:.2f}")


if __name__ == "__main__":
    run_main(main)
