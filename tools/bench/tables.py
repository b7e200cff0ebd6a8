"""Markdown tables of what `make bench` and `make bench-train` measure."""

from collections.abc import Mapping

from tools.bench.results import AccuracyScores, BenchResult, LatencyResult, TrainingBenchResult
from tools.evaluation.metrics import MAX_CORRECT_NME
from tools.evaluation.protocols import YAW_HEADINGS
from tools.reporting.markdown import format_estimate, format_milliseconds, format_speedup, format_table

# Display labels, by stored key.
_BASELINES = {"dlib": "dlib", "mediapipe": "MediaPipe"}
_STAGES = {
    "detection": "Detection, `min_face=80`",
    "points": "Landmarks from a box",
    "varied_points": "Landmarks from a box, the mean of {varied_faces} faces of 300-W",
    "photo": "Whole image, `min_face=80`",
    "dlibs_photo": "Whole image, `min_face=64`",
    "photo_default": "Whole image, default `min_face`",
    "frame": "Tracked frame, `min_face=80`",
}
_JOBS = {
    "photo": "One 640x480 image",
    "photo_12mp": "One 4000x3000 image",
    "crowd": "One 1920x1080 image with 50 faces",
    "photos_100": "100 images of 640x480",
    "photos_1000": "1,000 images",
    "frames_60": "60 frames of 1080p H.264",
    "frames_600": "600 frames",
}
_FRAMEWORKS = {"ours": "Patched Caffe", "stock": "Stock Caffe", "pytorch": "PyTorch", "limit": "CPU limit"}
_TRAINING_BASELINES = {"stock": "Against stock Caffe", "pytorch": "Against PyTorch"}
_NETS = {"sdn": "SDN", "heatmap": "Heat-map net", "mdn": "MDN", "cdn": "CDN"}


def _format_engine(engine: str) -> str:
    model, comma, suffix = engine.partition(",")
    return _BASELINES.get(engine, f"`{model}`{comma}{suffix}")


def format_baseline_speedups(times: Mapping[str, float], model: str) -> str:
    """Compares a model with each baseline in one stage's `times`, by engine."""
    return ", ".join(
        format_speedup(times[key] / times[model], name) for key, name in _BASELINES.items() if key in times
    )


def format_latency(result: LatencyResult) -> str:
    """Formats the milliseconds of each stage and engine."""
    engines = [*dict.fromkeys(engine for times in result["milliseconds"].values() for engine in times)]
    rows = [
        [_STAGES[stage].format(**result), *(format_milliseconds(times[key]) if key in times else "" for key in engines)]
        for stage, times in result["milliseconds"].items()
    ]
    return format_table(["Milliseconds", *map(_format_engine, engines)], rows)


def _format_comparison(result: BenchResult) -> str:
    models, times = [*result["jobs"]["photo"]], result["milliseconds"]
    rows = [
        [_STAGES[stage].format(**result), *(format_baseline_speedups(times[stage], model) for model in models)]
        for stage in ("points", "varied_points", "photo", "dlibs_photo", "frame")
    ]
    versions = ", ".join(f"{name} {version}" for name, version in result["versions"].items())
    sizes = ", ".join(f"{size} px for {_format_engine(key)}" for key, size in result["smallest_face_found"].items())
    return (
        f"{format_latency(result)}\n\n{format_table(['Relative speed', *map(_format_engine, models)], rows)}\n\n"
        f"The face is {result['face_size']} px. As it is scaled down, the smallest size detected is {sizes}.\n"
        f"Versions: {versions}. Measured on {result['measured_on']}."
    )


def _format_throughput(result: BenchResult) -> str:
    rows = []
    for job, costs in result["jobs"].items():
        row = [_JOBS[job]]
        for cost in costs.values():
            if isinstance(cost, dict):
                row += [f"{cost['library']:.3f}", f"{cost['command']:.2f} ({cost['megabytes']} MB)"]
        rows.append([*row, f"{costs['decoding']:.3f}" if "decoding" in costs else ""])
    headings = [f"`{model}`, {interface}" for model in result["jobs"]["photo"] for interface in ("library", "command")]
    return format_table([f"Seconds on {result['cores']} cores", *headings, "Decoding alone"], rows)


def _format_accuracy(scores: AccuracyScores) -> str:
    rows = [
        [_format_engine(name), *engine["percent_found"], engine["percent_right"], format_estimate(engine["error"])]
        for name, engine in scores["engines"].items()
    ]
    header = [
        f"{scores['faces']} faces",
        *(f"{heading}: recall, %" for heading in YAW_HEADINGS),
        f"Detected with an NME of at most {MAX_CORRECT_NME:.0f}%, %",
        f"NME on the {scores['found_by_all']} that all detect, %",
    ]
    return format_table(header, rows)


def format_bench_tables(result: BenchResult) -> dict[str, str]:
    """Formats the tables of `make bench`, by their names in the docs."""
    return {
        "bench": _format_comparison(result),
        "bench_jobs": _format_throughput(result),
        "bench_aflw": _format_accuracy(result["aflw"]),
    }


def format_training_speed(result: TrainingBenchResult) -> str:
    """Formats each framework's training throughput on each net."""
    frameworks = [key for key in _FRAMEWORKS if key in result["nets"]["sdn"]["samples_a_second"]]
    baselines = [key for key in _TRAINING_BASELINES if key in frameworks]
    rows = []
    for name, net in result["nets"].items():
        rates = net["samples_a_second"]
        row = [
            _NETS[name],
            net["batch_size"],
            *(f"{rates[key]:,.{1 if rates[key] < 100 else 0}f}" for key in frameworks),
        ]
        rows.append([*row, *(format_speedup(rates["ours"] / rates[key]) for key in baselines)])
    header = [
        "Samples per second",
        "Batch",
        *map(_FRAMEWORKS.get, frameworks),
        *map(_TRAINING_BASELINES.get, baselines),
    ]
    blas = f" OpenBLAS kernel: {result['blas_kernel']}, {result['gigaflops']} GFLOP/s." if "limit" in frameworks else ""
    pytorch = result["versions"].get("pytorch", "is not installed")
    return f"{format_table(header, rows)}\n\nMeasured on {result['hardware']}. PyTorch {pytorch}.{blas}"
