"""The comparison of the SDN's results with the paper's, and the bundled models that it describes."""

import pytest

from data_prep.datasets.registry import LANDMARK_DATASETS
from edgemark.io.model_files import resolve_model_path
from tools.common.results import compute_file_digest, read_result
from tools.evaluation.aggregation import compute_nme_by_subset
from tools.evaluation.protocols import load_regressor, predict_points
from tools.experiments.sdn import paper, tables
from tools.experiments.sdn.results import DatasetResult, LatencyResult


def read_dataset_result(dataset_name):
    return read_result(paper.get_sdn_result_name(dataset_name), DatasetResult)


def get_row(table, *leading_columns):
    """Returns the remaining columns of the one row that starts with `leading_columns`."""
    rows = [tuple(column.strip() for column in line.split("|")[1:-1]) for line in table.splitlines()]
    (row,) = (row for row in rows if row[: len(leading_columns)] == leading_columns)
    return row[len(leading_columns) :]


@pytest.mark.parametrize(
    ("inter_ocular", "inter_pupil", "expected"),
    [
        (6.0, 8.32, ("-2.32", "+0.00", "reproduced")),
        (8.32, 9.0, ("+0.00", "+0.68", "met under the printed formula only")),
        (8.33, 9.0, ("+0.01", "+0.68", "not met")),
    ],
)
def test_comparison_judges_a_subset_by_the_papers_nme_for_it(inter_ocular, inter_pupil, expected):
    result = read_dataset_result("300w")
    for normaliser, nme in (("inter_ocular", inter_ocular), ("inter_pupil", inter_pupil)):
        result["runs"][paper.ADAM]["scores"][normaliser]["challenging"]["mean"] = nme
    table = tables.format_comparison(result, read_result(paper.SPEED_RESULT, LatencyResult))
    reported, _, ocular_difference, _, pupil_difference, _, verdict = get_row(
        table, "NME, challenging (135 faces)", "ours, Adam"
    )
    assert (reported, ocular_difference, pupil_difference, verdict) == ("8.32", *expected)


@pytest.mark.parametrize(("dataset_name", "expected"), [("helen", "not met"), ("cofw", "not in the paper")])
def test_comparison_judges_the_failure_rate_only_where_the_paper_reports_one(dataset_name, expected):
    result = read_dataset_result(dataset_name)
    for subsets in result["runs"]["stage3"]["scores"].values():
        subsets["full"]["percent_failures"]["mean"] = 4.27
    table = tables.format_comparison(result, read_result(paper.SPEED_RESULT, LatencyResult))
    assert get_row(table, "Failure rate, %", "the paper's stages")[-1] == expected


@pytest.mark.parametrize(("milliseconds", "expected"), [(13.0, ("+0.00", "met")), (13.5, ("+0.50", "not met"))])
def test_latency_table_judges_caffes_time_by_the_papers(milliseconds, expected):
    latency = {"hardware": "a CPU", "milliseconds": {"onnx": 1.0, "caffe": milliseconds}}
    table = tables.format_latency({"cpu": latency, "cuda": None})
    assert get_row(table, "CPU")[-2:] == expected
    assert get_row(table, "GPU") == ("2 (GTX 760)", "not measured", "", "")


@pytest.mark.parametrize(("dataset_name", "model"), paper.BUNDLED_NAMES.items())
def test_bundled_model_is_the_run_with_the_lowest_validation_nme(dataset_name, model):
    runs = read_dataset_result(dataset_name)["runs"].values()
    best_run = min(runs, key=lambda run: run["validation"]["mean"])
    assert best_run["model"]["sha256"] == compute_file_digest(resolve_model_path(model))
    assert "smoke" not in {run["model"]["budget"] for run in runs}


@pytest.mark.parametrize(("dataset_name", "model"), paper.BUNDLED_NAMES.items())
def test_bundled_model_meets_the_papers_inter_ocular_nme_on_every_subset(real_data, dataset_name, model):
    dataset = LANDMARK_DATASETS[dataset_name]
    faces = dataset.read(real_data, "test")
    points = predict_points(load_regressor(resolve_model_path(model)), faces, passes=1)
    errors = compute_nme_by_subset(points, faces, dataset)["inter_ocular"]
    for subset, reported in paper.TABLES[dataset_name].nme.items():
        assert errors[subset].mean() <= reported, subset
