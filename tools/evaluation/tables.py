"""Markdown tables of what `make eval` measures. Each function takes scores by the label of their row."""

from collections.abc import Callable, Mapping
from typing import Any

from tools.evaluation.end_to_end import EndToEndSummary
from tools.evaluation.protocols import YAW_HEADINGS
from tools.evaluation.suite import AflwScores, AfwScores, EvaluationResult, FromBoxesScores, PerturbationScores
from tools.reporting.markdown import NORMALISER_NAMES, format_estimate, format_table

_PERTURBATION_LABELS = {  # by stored key; the other keys are displayed as they are
    "As they are": "None",
    "Box 0.8 times as large": "Box scaled by 0.8",
    "Box 1.4 times as large": "Box scaled by 1.4",
    "Shaken over a tenth of the face": "Motion blur over 10% of the face",
    "A tenth of the light, with noise": "Low light: 10% gain, with noise",
    "A sixth covered": "16% of the face occluded",
    "A quarter beyond the border": "25% of the face truncated",
    "Eyelids warped shut": "Eyes closed by warping",
}


def _format_from_boxes(models: Mapping[str, FromBoxesScores]) -> str:
    rows = [
        [
            name,
            NORMALISER_NAMES[normaliser],
            *map(format_estimate, subsets.values()),
            format_estimate(subsets["full"]["percent_failures"], ".1f"),
        ]
        for name, scores in models.items()
        for normaliser, subsets in scores["errors"].items()
    ]
    headings = (f"{subset.title()} ({count})" for subset, count in next(iter(models.values()))["faces"].items())
    return format_table(["NME, %", "Normaliser", *headings, "Failure rate, %"], rows)


def _format_aflw(models: Mapping[str, AflwScores]) -> str:
    counts = next(iter(models.values()))["faces"]
    headings = (f"{heading} ({count})" for heading, count in zip(YAW_HEADINGS, counts, strict=True))
    rows = [[name, *map(format_estimate, scores["errors"])] for name, scores in models.items()]
    table = format_table(["NME on AFLW, %", *headings, "Mean"], rows)
    if not (poses := {name: scores["pose"] for name, scores in models.items() if "confidence" in scores}):
        return table
    header = [f"Pose error in degrees ({next(iter(poses.values()))['faces']})", "Yaw", "Pitch", "Roll", "Mean"]
    pose_rows = [
        [name, *map(format_estimate, pose["errors"]), *models[name]["confidence"].values()]
        for name, pose in poses.items()
    ]
    return f"{table}\n\n{format_table([*header, 'Incorrect predictions', 'ROC AUC of the confidence'], pose_rows)}"


def format_end_to_end(summaries: Mapping[str, EndToEndSummary]) -> str:
    """Formats the misses and the NME of end-to-end scoring."""
    rows = []
    for name, summary in summaries.items():
        nme = format_estimate(estimate) if (estimate := summary["mean_of_found"]) else ""
        rows.append([name, summary["faces"], summary["missed"], nme, f"{summary['percent_within_10']:.1f}%"])
    return format_table(["End to end", "Faces", "Missed", "NME of the matched faces, %", "NME at most 10%"], rows)


def _format_afw(models: Mapping[str, AfwScores]) -> str:
    first = next(iter(models.values()))
    header = [f"{first['faces']} faces in {first['photos']} images", "Faces with landmarks", "Unmatched predictions"]
    rows = [
        [name, f"{scores['percent_with_landmarks']:.1f}%", scores["unmatched_answers"]]
        for name, scores in models.items()
    ]
    precision = "The detector's average precision is {:.1f}, and {:.1f} with its boxes aligned to AFW's."
    return f"{format_table(header, rows)}\n\n{precision.format(*first['average_precision'])}"


def _format_perturbations(models: Mapping[str, Mapping[str, PerturbationScores]]) -> str:
    rows = [
        [
            _PERTURBATION_LABELS.get(key, key),
            *("{error:.2f} ({confidence:.2f})".format(**scores[key]) for scores in models.values()),
        ]
        for key in next(iter(models.values()))
    ]
    return format_table(["Perturbation: NME, % (confidence)", *models], rows)


_FORMATTERS: dict[str, Callable[[Mapping[str, Any]], str]] = {  # by key of EvaluationResult
    "300w": _format_from_boxes,
    "cofw": _format_from_boxes,
    "aflw": _format_aflw,
    "lfpw": format_end_to_end,
    "afw": _format_afw,
    "conditions": _format_perturbations,
}


def format_tables(results: Mapping[str, EvaluationResult]) -> dict[str, str]:
    """Formats a table for each test set that any of the `results`, by model name, has scores for."""
    return {
        key: format_scores(models)
        for key, format_scores in _FORMATTERS.items()
        if (models := {f"`{name}`": result.get(key) for name, result in results.items() if key in result})
    }
