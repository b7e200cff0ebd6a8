"""The EEMD paper's tables, with our results beside those that it reports."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

from edgemark.backends import BACKENDS, DEVICES
from tools.common.results import PUBLISHED_RESULTS, Estimate, ResultT, get_result_name, read_optional_result
from tools.evaluation.protocols import YAW_HEADINGS
from tools.experiments.eemd import notes, paper, results
from tools.experiments.eemd.cascades import FINETUNED, TABLE_4, TABLE_5, CascadeSpec
from tools.experiments.eemd.claims import get_claim_verdict
from tools.experiments.eemd.lmdbs import TITLES
from tools.experiments.eemd.results import CascadeScores, LatencyResult, ScoresResult
from tools.experiments.eemd.tasks import ERROR
from tools.experiments.eemd.view_counts import format_view_counts
from tools.reporting.markdown import format_estimate, format_milliseconds, format_table, get_reproduction_verdict

_METRIC_LABELS = {"300w": "300-W, full, inter-ocular", "aflw": "AFLW, mean", "mtfl": "MTFL, validation"}


def format_doc_tables() -> dict[str, str]:
    """Formats the published results, by the names of their markers in the docs."""

    def format_published(
        name: str, result_type: type[ResultT], format_result: Callable[[ResultT], str]
    ) -> tuple[str, str]:
        result = read_optional_result(f"eemd-{name}", result_type)
        return f"eemd_{name}", format_result(result) if result else "Not measured."

    latencies = read_latencies(PUBLISHED_RESULTS)
    return dict(
        [
            format_published("table2", results.ViewCountsResult, lambda result: format_view_counts(result["views"])),
            format_published("table4", ScoresResult, format_table_4),
            format_published("table5", ScoresResult, lambda result: format_table_5(result, latencies)),
            format_published("speed", LatencyResult, lambda _: format_latencies(latencies)),
            format_published(
                "classifiers", results.ClassifiersResult, lambda result: format_classifiers(result, ["7"])
            ),
            format_published("ablations", ScoresResult, format_ablations),
            format_published("dropout", results.DropoutResult, format_dropout),
            format_published("claims", results.ClaimsResult, format_claims),
            format_published("detectors", results.DetectorsResult, format_detectors),
        ]
    )


def read_latencies(directory: Path) -> list[LatencyResult]:
    """Reads the stored latencies of the devices that have one."""
    names = (get_result_name("eemd-speed", device) for device in DEVICES)
    return [result for name in names if (result := read_optional_result(name, LatencyResult, directory))]


def format_table_4(result: ScoresResult) -> str:
    """Formats the NME by training data and number of classes."""
    rows = [
        ([TITLES[spec.source] + ", fine-tuned" * spec.finetuned, spec.class_count], scores, _get_reported(spec))
        for spec in (*TABLE_4, *FINETUNED)
        if (scores := result["rows"].get(spec.name))
    ]
    return f"{_format_nme_tables(['Classes'], rows)}\n\n{notes.describe_protocol(result, notes.BACKBONE_NOTE)}"


def format_table_5(result: ScoresResult, latencies: Sequence[LatencyResult]) -> str:
    """Formats the NME and the latency beside those that the paper reports for other methods."""
    rows: list[Sequence[object]] = [
        [f"{name}, reported", "", *("" if nme is None else f"{nme:.2f}" for nme in errors), "", milliseconds or ""]
        for name, (*errors, milliseconds) in paper.BASELINES.items()
    ]
    profile_counts = []
    for spec in TABLE_5:
        scores, reported, label = result["rows"][spec.name], _get_reported(spec), _get_label(spec)
        if spec.local_windows and reported.aflw:
            rows.append([f"{label}, reported", "", reported.w300[-1], reported.aflw[-1], "", paper.MILLISECONDS])
        matched_nme, miss_count = scores["end_to_end"]["mean_of_found"], sum(scores["end_to_end"]["missed"])
        times = (min(latency["rows"][spec.name]["milliseconds"].values()) for latency in latencies)
        rows.append(
            [
                f"{label}, ours",
                *(
                    format_estimate(scores["300w"][normaliser]["full"])
                    for normaliser in ("inter_ocular", "inter_pupil")
                ),
                format_estimate(scores["aflw"][-1]),
                f"{format_estimate(matched_nme) if matched_nme else 'none'}; {miss_count} missed",
                "; ".join(map(format_milliseconds, times)),
            ]
        )
        profile_counts.append("{}: {300w} on 300-W, {aflw} on AFLW".format(label, **scores["profile_answers"]))
    header = [
        "NME by method",
        "300-W, inter-ocular",
        "300-W, inter-pupil",
        "AFLW",
        "AFLW2000, end to end",
        "Milliseconds",
    ]
    return (
        f"{format_table(header, rows)}\n\n{notes.describe_protocol(result, notes.BACKBONE_NOTE)}\n"
        f"Our times are the faster back end's, on {'; on '.join(latency['hardware'] for latency in latencies)}.\n"
        f"39-point predictions: {'; '.join(profile_counts)}."
    )


def format_latencies(latencies: Sequence[LatencyResult]) -> str:
    """Formats each cascade's time for one face, by device and back end."""
    rows = []
    for latency in latencies:
        for spec in TABLE_5:
            times = latency["rows"][spec.name]["milliseconds"]
            rows.append(
                [_get_label(spec), latency["hardware"], *(format_milliseconds(times[name]) for name in BACKENDS)]
            )
    return format_table(["Milliseconds per face", "Hardware", "ONNX Runtime", "pycaffe"], rows)


def format_ablations(result: ScoresResult) -> str:
    """Formats the ablations' NME on the test and validation splits."""
    rows = [([label], scores, paper.ABLATIONS.get(label)) for label, scores in result["rows"].items()]
    validation_rows = [
        [label, *_format_means(scores["validation"].values())] for label, scores in result["rows"].items()
    ]
    validation = format_table(["Validation NME", "300-W, inter-ocular", "AFLW, mean"], validation_rows)
    return f"{_format_nme_tables([], rows)}\n\n{validation}\n\n{notes.describe_protocol(result, notes.ABLATION_NOTE)}"


def format_claims(result: results.ClaimsResult) -> str:
    """Formats each claim's gain and verdict on each data set."""
    rows = [
        [
            *(("", "") if index else (text, claim.get("compared", ""))),
            _METRIC_LABELS[name],
            format_estimate(gain, "+.2f"),
            ", ".join(map("{:+.2f}".format, gain.get("by_seed", [gain["mean"]]))),
            get_claim_verdict(gain, is_converged=not claim["still_falling"]),
        ]
        for text, claim in result["claims"].items()
        for index, (name, gain) in enumerate(claim["gains"].items())
    ]
    table = format_table(["Claim", "Compared", "NME on", "Gain", "By seed", "Verdict"], rows)
    return f"{table}\n\n{notes.describe_budget(result, notes.CLAIM_NOTE)}\n{notes.describe_aflw_set(result)}"


def format_detectors(result: results.DetectorsResult) -> str:
    """Formats the detectors' average precision."""
    rows: list[Sequence[object]] = [["The paper's YOLOv3", "", paper.AFW_AVERAGE_PRECISION, "", "", ""]]
    for name, label in (("compact", "Our compact detector"), ("yolov3", "Our YOLOv3")):
        if scores := result["detectors"].get(name):
            rows.append(
                [label, *map("{:.1f}".format, (scores["afw"], scores["afw_fitted"], *scores["wider"].values()))]
            )
        else:
            rows.append([label, *["not measured"] * 5])
    compact = result["detectors"]["compact"]
    levels = (f"WIDER FACE, {level} ({count:,} faces)" for level, count in compact["wider_faces"].items())
    header = ["Average precision", "AFW", "AFW, boxes aligned", *levels]
    return f"{format_table(header, rows)}\n\nOn {compact['wider_photos']} of WIDER FACE's validation images."


def format_dropout(result: results.DropoutResult) -> str:
    """Formats the final training and validation NME of each dropout placement."""
    last_points = {name: run["curve"][-1] for name, run in result["placements"].items()}
    rows = [
        [label, *(f"{point[key]:.2f}" for point in last_points.values())]
        for label, key in (("Training", "training_error"), ("Validation", ERROR))
    ]
    return f"{format_table(['Final NME', *last_points], rows)}\n\n{notes.describe_budget(result, notes.DROPOUT_NOTE)}"


def format_classifiers(result: results.ClassifiersResult, confusion_schemes: Iterable[str] | None = None) -> str:
    """Formats every classifier's accuracy, and the confusion matrices of `confusion_schemes`, by default all."""
    rows = [
        [name, *(format_estimate(scores["accuracy"], ".1f") for scores in (scheme["dropout"], scheme["no_dropout"]))]
        for name, scheme in result["schemes"].items()
    ]
    parts = [
        format_table(["Classes", "Accuracy, %", "Without dropout"], rows),
        notes.describe_budget(result, notes.CLASSIFIER_NOTE),
    ]
    for scheme in (result["schemes"][name] for name in confusion_schemes or result["schemes"]):
        matrix = [[name, *row] for name, row in zip(scheme["names"], scheme["dropout"]["confusion"], strict=True)]
        parts.append(format_table([f"{len(matrix)} classes: true (row), predicted (column)", *scheme["names"]], matrix))
    return "\n\n".join(parts)


def _format_nme_tables(
    header: Sequence[str], rows: Sequence[tuple[Sequence[object], CascadeScores, paper.ReportedNme | None]]
) -> str:
    """Formats a table for 300-W and one for AFLW. A row has its leading columns, our scores and the paper's."""
    w300_rows, aflw_rows = [], []
    for labels, scores, reported in rows:
        errors, profile_counts = scores["300w"], scores["profile_answers"]
        ocular, pupil, box = (errors[normaliser]["full"] for normaliser in ("inter_ocular", "inter_pupil", "box"))
        subsets = _format_means(
            [errors["inter_pupil"][name] for name in paper.SUBSETS], reported.w300 if reported else ()
        )
        verdict = get_reproduction_verdict(reported.w300[-1], box["mean"], pupil["mean"]) if reported else ""
        w300_rows.append([*labels, *subsets, *_format_means([ocular, box]), profile_counts["300w"], verdict])
        yaw_bins = _format_means(scores["aflw"], reported.aflw if reported else ())
        aflw_rows.append([*labels, *yaw_bins, profile_counts["aflw"]])
    w300_columns = [*(f"{name.title()}, inter-pupil" for name in paper.SUBSETS), "Full, inter-ocular", "Full, box"]
    w300_header = ["NME on 300-W: ours (the paper)", *header, *w300_columns, "39-point predictions", "Verdict"]
    aflw_header = ["NME on AFLW: ours (the paper)", *header, *YAW_HEADINGS, "Mean", "39-point predictions"]
    return f"{format_table(w300_header, w300_rows)}\n\n{format_table(aflw_header, aflw_rows)}"


def _format_means(estimates: Iterable[Estimate], reported: Sequence[float] | None = None) -> list[str]:
    """Formats each mean, followed in brackets by the reported value if there is one."""
    means, suffixes = (f"{estimate['mean']:.2f}" for estimate in estimates), map(" ({:.2f})".format, reported or ())
    return [*map("".join, zip_longest(means, suffixes, fillvalue=""))]


def _get_reported(spec: CascadeSpec) -> paper.ReportedNme:
    return paper.TABLE_4[spec.source, spec.class_count]


def _get_label(spec: CascadeSpec) -> str:
    return f"EEMD, {spec.class_count} classes{'' if spec.local_windows else ', no local windows'}"
