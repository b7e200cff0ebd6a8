"""Times and scores the bundled models against dlib and MediaPipe.

Those baselines have no GPU code, so on a GPU the back ends are compared with the CPU instead.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgemark import EdgemarkError, Landmarker
from edgemark.backends import BACKENDS, check_device
from edgemark.backends.onnx_runtime import RUNTIME_VERSION
from edgemark.io.model_files import BUNDLED_MODELS, MULTI_STAGE_MODELS
from edgemark.markups.builtin import IBUG68
from edgemark.parallel import get_cpu_count
from tools.bench import accuracy, latency, tables, throughput
from tools.bench.baselines import BaselineProcess
from tools.bench.results import BenchResult, LatencyResult
from tools.common.arguments import (
    add_device_option,
    add_model_options,
    add_results_option,
    create_workspace_parser,
    get_results_directory,
    parse_model_paths,
    parse_workspace,
)
from tools.common.entry_point import run_main
from tools.common.results import ModelDescription, describe_model, get_result_name, write_result
from tools.common.system_info import describe_hardware, describe_processor
from tools.common.workspace import Workspace

_VERSIONS = {"onnxruntime": RUNTIME_VERSION, "numpy": np.__version__}
_BACKEND_SUFFIXES = {"onnx": "", "caffe": ", pycaffe"}


@contextmanager
def _pin_to_one_cpu() -> Iterator[None]:
    """Child processes that start in this context stay on that CPU."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cpus)})
    yield
    os.sched_setaffinity(0, cpus)


def _create_factories(models: Mapping[str, Path], detector: Path, device: str) -> dict[str, latency.LandmarkerFactory]:
    suffix = ", GPU" if device == "cuda" else ""
    create_landmarker = partial(Landmarker, device=device, threads=1, detector=detector)
    return {
        f"{name}{_BACKEND_SUFFIXES[backend]}{suffix}": partial(create_landmarker, path, backend)
        for backend in BACKENDS
        for name, path in models.items()
    }


def _describe_models(models: Mapping[str, Path], detector: Path) -> list[ModelDescription]:
    descriptions = []
    for path in models.values():
        landmarker = Landmarker(path, threads=1, detector=detector)
        if (model := landmarker.landmark_model).markup is not IBUG68:
            raise EdgemarkError(f"{path}: has the markup {model.markup.name}; pass a MODEL= with the markup ibug68")
        descriptions.append(describe_model(path, model.metadata))
    return [*descriptions, describe_model(detector, landmarker.detector.net.metadata)]


def measure_on_cpu(models: Mapping[str, Path], detector: Path, python: Path, workspace: Workspace) -> BenchResult:
    """Measures latency, accuracy and throughput. `python` is an interpreter that has dlib and MediaPipe."""
    descriptions, factories = _describe_models(models, detector), _create_factories(models, detector, "cpu")
    first_factory = next(iter(factories.values()))
    (directory := workspace.output_directory / "bench").mkdir(parents=True, exist_ok=True)
    with _pin_to_one_cpu(), closing(BaselineProcess(python, directory)) as baselines:
        cases = latency.create_cases(first_factory, workspace.data_directory)
        trials = {name: latency.create_trials(name, factory, cases) for name, factory in factories.items()}
        trials |= {engine: latency.create_baseline_trials(baselines, engine, cases) for engine in baselines.stages}
        times = latency.run_trials(trials)
        smallest_faces = latency.measure_smallest_faces(first_factory, baselines)
        aflw = accuracy.score_engines({name: factories[name]() for name in models}, baselines, workspace.data_directory)
    with TemporaryDirectory(dir=directory) as job_directory:
        jobs = throughput.write_jobs(Path(job_directory))
        costs = {name: throughput.measure_job(job, models, detector) for name, job in jobs.items()}
    return {
        "measured_on": describe_processor(),
        "models": descriptions,
        "versions": _VERSIONS | baselines.versions,
        "varied_faces": len(cases["varied_points"]),
        "milliseconds": times,
        "face_size": smallest_faces["face_size"],
        "smallest_face_found": smallest_faces["smallest_face_found"],
        "aflw": aflw,
        "cores": get_cpu_count(),
        "jobs": costs,
    }


def measure_on_gpu(models: Mapping[str, Path], detector: Path, workspace: Workspace) -> LatencyResult:
    """Measures the latency of each back end on the GPU, and of ONNX Runtime on the CPU."""
    descriptions, cpu_factories = _describe_models(models, detector), _create_factories(models, detector, "cpu")
    factories = _create_factories(models, detector, "cuda") | {name: cpu_factories[name] for name in models}
    with _pin_to_one_cpu():
        cases = latency.create_cases(next(iter(cpu_factories.values())), workspace.data_directory)
        trials = {name: latency.create_trials(name, factory, cases) for name, factory in factories.items()}
        return {
            "models": descriptions,
            "gpu": describe_hardware("cuda"),
            "versions": _VERSIONS,
            "varied_faces": len(cases["varied_points"]),
            "milliseconds": latency.run_trials(trials),
        }


def main() -> None:
    """Runs `make bench`."""
    parser = create_workspace_parser(__doc__)
    parser.add_argument("--baseline-python", type=Path, help="an interpreter with dlib and MediaPipe, for the CPU")
    add_model_options(parser)
    add_device_option(parser)
    add_results_option(parser)
    arguments = parser.parse_args()
    check_device(arguments.device)
    workspace, (model, detector) = parse_workspace(arguments), parse_model_paths(arguments)
    models = {model.stem: model} if arguments.model else {name: BUNDLED_MODELS[name] for name in MULTI_STAGE_MODELS}
    if arguments.device == "cuda":
        result = measure_on_gpu(models, detector, workspace)
        print(tables.format_latency(result))
    else:
        result = cpu_result = measure_on_cpu(models, detector, arguments.baseline_python, workspace)
        print(*tables.format_bench_tables(cpu_result).values(), sep="\n\n")
    # The published result covers all multi-stage models, so that of a single model must not replace it.
    directory = get_results_directory(arguments, workspace, is_published=not arguments.model)
    write_result(directory, get_result_name("bench", arguments.device), result)


if __name__ == "__main__":
    run_main(main)
