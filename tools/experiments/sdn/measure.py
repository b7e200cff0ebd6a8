"""Measures the NME and the latency of the SDN's finished runs."""

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from data_prep.datasets.annotations import LabelledFace
from data_prep.datasets.registry import LandmarkDataset
from edgemark.backends import BACKENDS
from tools.common.results import describe_model
from tools.common.system_info import describe_hardware
from tools.common.workspace import Workspace
from tools.engine.run_directory import read_run_state
from tools.evaluation import aggregation, protocols
from tools.evaluation.aggregation import estimate_mean
from tools.evaluation.data_digest import describe_test_data
from tools.evaluation.predictions import PredictionWriter
from tools.evaluation.protocols import load_regressor
from tools.experiments.sdn.paper import COMPARED_NORMALISERS, STEPS, get_run_name
from tools.experiments.sdn.results import DatasetResult, LatencyResult, RunScores
from tools.experiments.sdn.scoring import score_one_pass

_CED_THRESHOLDS = np.linspace(0, 12, 49)


def evaluate_runs(dataset: LandmarkDataset, workspace: Workspace) -> DatasetResult:
    """Scores each of a data set's runs in one pass, on its validation and test splits."""
    data_directory = workspace.data_directory
    runs: dict[str, RunScores] = {}
    errors = {}
    for step in STEPS:
        regressor = load_regressor(model := workspace.require_model(get_run_name(dataset.name, step)))
        writer = PredictionWriter(workspace, "sdn", model)
        test_scores, errors[step] = score_one_pass(regressor, dataset, data_directory, writer)
        state = read_run_state(model.parent)
        runs[step] = {
            "model": describe_model(model, regressor.metadata),
            "store": state["store"],
            "loss": {str(point["iteration"]): round(point["loss"], 4) for point in state["curve"]},
            "validation": estimate_mean(protocols.compute_validation_nme(dataset, regressor, data_directory, passes=1)),
            "scores": test_scores["scores"],
            "percent_within": {
                normaliser: aggregation.compute_ced_curve(
                    next(iter(errors[step][normaliser].values())), _CED_THRESHOLDS
                )
                for normaliser in COMPARED_NORMALISERS
            },
        }
        if "from_loose_boxes" in test_scores:
            runs[step]["from_loose_boxes"] = test_scores["from_loose_boxes"]
    for previous, step in itertools.pairwise(STEPS):
        gains = errors[previous]["inter_ocular"]["full"] - errors[step]["inter_ocular"]["full"]
        runs[step]["gain"] = estimate_mean(gains)
    best_step = min(STEPS, key=lambda step: runs[step]["validation"]["mean"])
    return {
        "protocol": f"One pass. {protocols.describe_boxes(dataset)}",
        "face_set": dataset.name,
        "test_data": {dataset.name: describe_test_data(dataset.title, dataset.read(data_directory, "test"))},
        "faces": aggregation.count_faces_by_subset(errors[best_step]),
        "curve_errors": _CED_THRESHOLDS.tolist(),
        "runs": runs,
        "best": best_step,
    }


def measure_model_latency(model: Path, faces: Sequence[LabelledFace], device: str) -> LatencyResult:
    """Times one pass on one thread, in each back end on the CPU or in Caffe on a GPU."""
    predictors = {
        backend: partial(load_regressor(model, backend, device).predict_from_boxes, pass_count=1)
        for backend in (BACKENDS if device == "cpu" else ["caffe"])
    }
    return {
        "model": describe_model(model, load_regressor(model).metadata),
        "hardware": describe_hardware(device),
        "milliseconds": protocols.measure_latency(predictors, faces),
    }
