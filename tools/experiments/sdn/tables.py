"""The SDN paper's tables, with our results beside those that it reports."""

from collections.abc import Iterator, Mapping, Sequence

from data_prep.datasets.registry import LANDMARK_DATASETS
from tools.common.results import Estimate, ModelDescription, get_result_name, read_optional_result, read_result
from tools.evaluation.aggregation import ErrorSummary, SubsetSummary
from tools.experiments.sdn import paper
from tools.experiments.sdn.results import DatasetResult, LatencyResult, OnePassScores, StudyResult
from tools.reporting.markdown import (
    format_estimate,
    format_milliseconds,
    format_table,
    get_reproduction_verdict,
    get_target_verdict,
)

STEP_LABELS = {"stage1": "Stage 1", "stage2": "Stage 2", "stage3": "Stage 3", paper.ADAM: "Adam"}
SCHEDULE_LABELS = {"stage3": "the paper's stages", paper.ADAM: "ours, Adam"}  # by the schedule's last step
_NORMALISER_DESCRIPTIONS = {
    "inter_ocular": "the inter-ocular distance",
    "inter_pupil": "the inter-pupil distance",
    "box": "the landmarks' bounding box",
    "crop": "the crop's side",
}


def format_doc_tables() -> dict[str, str]:
    """Formats the published results, by the names of their markers in the docs."""
    results = {name: read_result(paper.get_sdn_result_name(name), DatasetResult) for name in paper.TABLES}
    latency = read_result(paper.SPEED_RESULT, LatencyResult)
    gpu_latency = read_optional_result(get_result_name(paper.SPEED_RESULT, "cuda"), LatencyResult)
    return {
        **{f"sdn_{name}": format_comparison(result, latency) for name, result in results.items()},
        "sdn_speed": format_latency({"cpu": latency, "cuda": gpu_latency}),
        "sdn_gains": format_gains([*results.values()]),
        "sdn_crops": format_crop_counts([*results.values()]),
        "sdn_hard_faces": format_hard_face_counts(results["helen"]),
        "sdn_study": format_study(read_result(paper.STUDY_RESULT, StudyResult)),
    }


def format_comparison(result: DatasetResult, latency: LatencyResult) -> str:
    """Formats Table 1, 2 or 3."""
    header = ["", "Training", "Paper", "Inter-ocular", "Difference", "Inter-pupil", "Difference", "Box", "Verdict"]
    rows_by_schedule = [
        [
            [label, schedule, *format_comparison_columns(reported, estimates)]
            for label, reported, estimates in list_metrics(result["face_set"], result["faces"], result["runs"][step])
        ]
        for step, schedule in SCHEDULE_LABELS.items()
    ]
    rows = [row for metric_rows in zip(*rows_by_schedule, strict=True) for row in metric_rows]
    caffe_rate, onnx_rate = (round(1000 / latency["milliseconds"][backend]) for backend in ("caffe", "onnx"))
    baselines = ", ".join(f"{name} {nme:.2f}" for name, nme in paper.TABLES[result["face_set"]].baseline_nme.items())
    return (
        f"{format_table(header, rows)}\n\n"
        f"Frames per second on {latency['hardware']}: {caffe_rate} in pycaffe and {onnx_rate} in ONNX Runtime; "
        f"the paper reports {round(1000 / paper.MILLISECONDS['cpu'])}.\n"
        f"The NME that it reports for other methods, on the full test set: {baselines}."
    )


def list_metrics(
    dataset_name: str, face_counts: Mapping[str, int], run: OnePassScores
) -> Iterator[tuple[str, float | None, Mapping[str, Estimate]]]:
    """Yields each metric's label, the paper's value, and one run's estimates by normaliser."""

    def select_subset(summary: ErrorSummary, subset: str) -> dict[str, SubsetSummary]:
        return {normaliser: subsets[subset] for normaliser, subsets in summary.items()}

    reported = paper.TABLES[dataset_name]
    for subset, face_count in face_counts.items():
        label = f"NME, {subset}" if len(face_counts) > 1 else "NME"
        yield f"{label} ({face_count} faces)", reported.nme[subset], select_subset(run["scores"], subset)
    failure_rates = {normaliser: subsets["full"]["percent_failures"] for normaliser, subsets in run["scores"].items()}
    yield "Failure rate, %", reported.failure_rate, failure_rates
    if "from_loose_boxes" in run:
        yield "NME, from loose boxes", reported.nme["full"], select_subset(run["from_loose_boxes"], "full")


def format_comparison_columns(reported: float | None, estimates: Mapping[str, Estimate]) -> list[str]:
    """Returns a row of the comparison, from the column "Paper" on."""
    ocular, pupil, box = (format_estimate(estimates[name]) for name in (*paper.COMPARED_NORMALISERS, "box"))
    if reported is None:
        return ["", ocular, "", pupil, "", box, "not in the paper"]
    means = [estimates[normaliser]["mean"] for normaliser in paper.COMPARED_NORMALISERS]
    ocular_difference, pupil_difference = (f"{mean - reported:+.2f}" for mean in means)
    verdict = get_reproduction_verdict(reported, *means)
    return [f"{reported:.2f}", ocular, ocular_difference, pupil, pupil_difference, box, verdict]


def format_latency(latencies: Mapping[str, LatencyResult | None]) -> str:
    """Formats the time for one face on each device. A device that was not measured has None."""
    rows = []
    for device, latency in latencies.items():
        reported, columns = paper.MILLISECONDS[device], ["not measured", "", ""]
        if latency:
            measured = latency["milliseconds"]["caffe"]
            verdict = get_target_verdict(is_met=measured <= reported)
            columns = [
                f"{format_milliseconds(measured)} ({latency['hardware']})",
                f"{measured - reported:+.2f}",
                verdict,
            ]
        rows.append(["CPU" if device == "cpu" else "GPU", f"{reported} ({paper.HARDWARE[device]})", *columns])
    return format_table(["Milliseconds per face", "Paper", "Ours, pycaffe", "Difference", "Verdict"], rows)


def format_gains(results: Sequence[DatasetResult]) -> str:
    """Formats each run's training length, its NME, and its gain over the preceding run."""
    rows = [
        [
            _get_title(result),
            STEP_LABELS[step] + " (best)" * (step == result["best"]),
            f"{run['model']['samples_seen']:,}",
            format_estimate(run["validation"]),
            format_estimate(run["scores"]["inter_ocular"]["full"]),
            *([format_estimate(run["gain"], "+.2f"), _get_gain_verdict(run["gain"])] if "gain" in run else ["", ""]),
        ]
        for result in results
        for step, run in result["runs"].items()
    ]
    models = [run["model"] for result in results for run in result["runs"].values()]
    header = ["Data set", "Run", "Samples seen", "Validation NME", "Test NME", "Gain over the row above", "Verdict"]
    return f"{format_table(header, rows)}\n\n{_describe_training(models)}"


def _get_gain_verdict(gain: Estimate) -> str:
    low, high = gain["interval"]
    return "better" if low > 0 else "worse" if high < 0 else "no clear change"


def format_crop_counts(results: Sequence[DatasetResult]) -> str:
    """Formats the size of each stage's LMDB."""
    rows = []
    for result in results:
        face_count = result["runs"][paper.ADAM]["model"]["training_images"]
        for stage, reported in paper.HELEN_CROP_COUNTS.items():
            lmdb = result["runs"][stage]["store"]
            paper_column = f"{reported:,} ({reported // paper.HELEN_FACE_COUNT} per face)"
            rows.append(
                [
                    f"{_get_title(result)}, {face_count:,} faces",
                    STEP_LABELS[stage],
                    *(f"{count:,}" for count in (lmdb["faces"], lmdb["candidates"], lmdb["count"])),
                    f"{lmdb['count'] / face_count:.0f}",
                    paper_column if result["face_set"] == "helen" else "",
                ]
            )
    return format_table(["Data set", "Stage", "Faces used", "Candidates", "Crops kept", "Per face", "Paper"], rows)


def format_hard_face_counts(result: DatasetResult) -> str:
    """Formats the number of crops that stage 3 would have under each normaliser of its threshold."""
    lmdb, face_count = result["runs"]["stage3"]["store"], result["runs"][paper.ADAM]["model"]["training_images"]
    crops_per_face, reported = lmdb["count"] // lmdb["faces"], paper.HELEN_CROP_COUNTS["stage3"]
    rows = [
        [_NORMALISER_DESCRIPTIONS[normaliser], f"{count / face_count:.0%}", f"{count * crops_per_face:,}"]
        for normaliser, count in lmdb["hard_faces_by"].items()
    ]
    rows.append(["(the paper's count)", f"{reported / crops_per_face / paper.HELEN_FACE_COUNT:.0%}", f"{reported:,}"])
    return format_table([f"Error above {paper.HARD_ERROR} of", f"{_get_title(result)}'s training faces", "Crops"], rows)


def format_study(result: StudyResult) -> str:
    """Formats each trial's validation NME, and its difference from the first option of its question."""
    rows = [
        [
            "" if index else question,
            label,
            f"{trial['model']['samples_seen']:,}",
            format_estimate(trial["validation"]),
            format_estimate(trial["difference"], "+.2f") if index else "",
        ]
        for question, trials in result["questions"].items()
        for index, (label, trial) in enumerate(trials.items())
    ]
    models = [trial["model"] for trials in result["questions"].values() for trial in trials.values()]
    header = ["Question", "Option", "Samples seen", "Validation NME", "Difference from the first option"]
    return f"{format_table(header, rows)}\n\n{_describe_training(models)}"


def _describe_training(models: Sequence[ModelDescription]) -> str:
    budget, seed, hardware = (
        " and ".join(dict.fromkeys(str(model.get(key)) for model in models)) for key in ("budget", "seed", "hardware")
    )
    return f"Budget `{budget}`, seed {seed}, trained on {hardware}."


def _get_title(result: DatasetResult) -> str:
    return LANDMARK_DATASETS[result["face_set"]].title
