"""Markdown tables that summarise the bundled models: how they were trained, and the README's headline figures."""

from collections.abc import Iterable, Mapping

from edgemark.io.model_metadata import TrainingRecord
from tools.bench.results import BenchResult, TrainingBenchResult
from tools.bench.tables import format_baseline_speedups
from tools.common.results import ModelDescription
from tools.evaluation.suite import EvaluationResult
from tools.reporting.markdown import format_milliseconds, format_table


def format_models(models: Iterable[ModelDescription]) -> str:
    """Formats each model's training record."""
    rows = [
        [
            f"`{model['file']}`",
            model["budget"],
            model["data"].replace("model-labelled", "pseudo-labelled"),
            f"{model['training_images']:,}",
            f"{model['samples_seen']:,}",
            f"{_count_earlier_samples(model):,}",
            model["seed"],
            model["hardware"],
        ]
        for model in models
    ]
    counts = ["Source images in the first data set", "Samples seen", "In earlier runs"]
    return format_table(["Model", "Budget", "Data", *counts, "Seed", "Trained on"], rows)


def _count_earlier_samples(training: TrainingRecord) -> int:
    """Pretraining on ImageNet is not counted."""
    previous = training.get("started_from")
    return previous.get("samples_seen", 0) + _count_earlier_samples(previous) if previous else 0


def format_headline(scores: Mapping[str, EvaluationResult], bench: BenchResult, training: TrainingBenchResult) -> str:
    """Formats the main accuracy and speed figures, with a column for each model in `scores`."""

    def format_time(stage: str, model: str) -> str:
        times = bench["milliseconds"][stage]
        return f"{format_milliseconds(times[model])} ms ({format_baseline_speedups(times, model)})"

    columns = [
        {
            "300-W full set, inter-ocular NME": f"{result['300w']['errors']['inter_ocular']['full']['mean']:.2f}%",
            "AFLW NME, frontal to full profile": f"{result['aflw']['errors'][-1]['mean']:.2f}%",
            "AFW faces with landmarks": f"{result['afw']['percent_with_landmarks']:.1f}%",
            "Landmarks from a box": format_time("points", name),
            "A 640x480 image, `min_face=80`": format_time("photo", name),
            "The same, `min_face=64`": format_time("dlibs_photo", name),
            "A tracked frame, `min_face=80`": format_time("frame", name),
        }
        for name, result in scores.items()
    ]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    return (
        f"{format_table(['Model', *(f'`{name}`' for name in scores)], rows)}\n\n"
        f"Times are for one core of {bench['measured_on']}. "
        f"Training is at least {min(training['small'], training['large']):.2f} times as fast as in stock Caffe."
    )
