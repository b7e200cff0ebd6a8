"""Scores the bundled models by the protocols of the papers' tables, on the test sets that DATA holds."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import NotRequired, TypedDict

from data_prep.datasets.aflw import read_paper_test_set
from data_prep.datasets.afw import read_afw
from data_prep.datasets.registry import LANDMARK_DATASETS, W300, LandmarkDataset
from edgemark import EdgemarkError, Landmarker
from edgemark.io.model_files import BUNDLED_DETECTOR, BUNDLED_MODELS
from tools.common.results import DataDescription, Estimate, ModelDescription, describe_model
from tools.common.system_info import describe_hardware
from tools.common.workspace import Workspace
from tools.evaluation import aggregation, protocols
from tools.evaluation.data_digest import Sample, describe_test_data
from tools.evaluation.predictions import PredictionWriter
from tools.experiments.eemd.scoring import compute_300w_errors, compute_aflw_errors, count_profile_predictions
from tools.experiments.sdn.paper import BUNDLED_NAMES, TABLES
from tools.experiments.sdn.results import OnePassScores
from tools.experiments.sdn.scoring import score_one_pass

# The name of the download that holds each test set, by that set's key in `test_data`.
DOWNLOAD_NAMES = {"cofw": "COFW", "helen": "300-W", "300w": "300-W", "aflw": "AFLW2000", "afw": "AFW"}
EEMD, DETECTOR = "eemd", BUNDLED_DETECTOR.stem
DIRECTORY = "reproduce"  # of the report in OUT/BUDGET, and of its predictions in OUT/BUDGET/predictions
_logger = logging.getLogger(__name__)


class SdnScores(OnePassScores):
    """A bundled SDN on its data set."""

    faces: dict[str, int]  # by test subset


class Measurements(TypedDict):
    """The content of scores.json. What a missing test set would have given is absent."""

    models: dict[str, ModelDescription]  # by bundled name
    test_data: dict[str, DataDescription]
    data_errors: dict[str, str]  # by the key of each test set that could not be scored
    sdn: dict[str, SdnScores]  # by data set
    eemd_300w: NotRequired[aggregation.ErrorSummary]
    eemd_aflw: NotRequired[list[Estimate]]  # by yaw bin, then their mean
    profile_counts: dict[str, int]  # the number of EEMD's 39-point predictions, by data set
    afw: NotRequired[Sequence[float]]  # the average precision, before and after `align_box_style`
    hardware: str
    milliseconds: dict[str, float]  # per face in ONNX Runtime, by bundled name


def measure_bundled_models(workspace: Workspace) -> Measurements:
    """Measures on each test set. One that is missing or unreadable is listed in `data_errors`, and stops no other."""
    evaluator = _BundledModelEvaluator(workspace)
    for key, measure in evaluator.list_measurements().items():
        try:
            measure()
        except (EdgemarkError, OSError) as error:
            _logger.warning("skipping %s: %s", key, error)
            evaluator.result["data_errors"][key] = str(error)
    return evaluator.result


class _BundledModelEvaluator:
    """Each `_measure` method adds one test set's scores to `result`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._data_directory = workspace, workspace.data_directory
        self._sdns = {name: protocols.load_regressor(BUNDLED_MODELS[name]) for name in BUNDLED_NAMES.values()}
        landmarker = Landmarker(EEMD, threads=1)
        self._cascade, self._detector = landmarker.landmark_model, landmarker.detector
        models = {**self._sdns, EEMD: self._cascade}
        self.result = Measurements(
            models={name: describe_model(BUNDLED_MODELS[name], model.metadata) for name, model in models.items()}
            | {DETECTOR: describe_model(BUNDLED_DETECTOR, self._detector.net.metadata)},
            test_data={},
            data_errors={},
            sdn={},
            profile_counts={},
            hardware=describe_hardware("cpu"),
            milliseconds={},
        )

    def list_measurements(self) -> dict[str, Callable[[], None]]:
        return {
            **{name: partial(self._measure_landmark_dataset, LANDMARK_DATASETS[name]) for name in TABLES},
            "aflw": self._measure_aflw,
            "afw": self._measure_afw,
        }

    def _measure_landmark_dataset(self, dataset: LandmarkDataset) -> None:
        """No bundled model is Helen's, so that set is only identified."""
        faces = dataset.read(self._data_directory, "test")
        self._record_test_data(dataset.name, dataset.title, faces)
        if name := BUNDLED_NAMES.get(dataset.name):
            scores, errors = score_one_pass(self._sdns[name], dataset, self._data_directory, self._create_writer(name))
            self.result["sdn"][dataset.name] = {**scores, "faces": aggregation.count_faces_by_subset(errors)}
        if dataset is W300:
            predict = partial(self._sdns[name := BUNDLED_NAMES[W300.name]].predict_from_boxes, pass_count=1)
            self.result["milliseconds"] |= protocols.measure_latency({name: predict}, faces)
            points = protocols.stack_as_ibug68(protocols.predict_from_dataset_boxes(self._cascade, faces))
            errors = compute_300w_errors(points, faces, self._create_writer(EEMD))
            self.result["eemd_300w"] = aggregation.summarise_errors(errors)
            self.result["profile_counts"]["300w"] = count_profile_predictions(points)

    def _measure_aflw(self) -> None:
        title, faces = read_paper_test_set(self._data_directory)
        self._record_test_data("aflw", title, faces)
        points = protocols.stack_as_ibug68(protocols.predict_from_dataset_boxes(self._cascade, faces))
        groups = compute_aflw_errors(points, faces, self._create_writer(EEMD))
        if empty_bins := [name for name, errors in zip(protocols.YAW_HEADINGS, groups, strict=True) if not len(errors)]:
            raise EdgemarkError(f"{self._data_directory}: {title} has no test face in the bin {empty_bins[0]!r}")
        self.result["eemd_aflw"] = aggregation.estimate_group_means(groups)
        self.result["profile_counts"]["aflw"] = count_profile_predictions(points)
        self.result["milliseconds"] |= protocols.measure_latency({EEMD: self._cascade.predict_from_boxes}, faces)

    def _measure_afw(self) -> None:
        self._record_test_data("afw", "AFW", samples := read_afw(self._data_directory))
        self.result["afw"] = protocols.compute_afw_precisions(self._detector, samples)

    def _record_test_data(self, key: str, title: str, samples: Sequence[Sample]) -> None:
        _logger.info("%s: %d test samples", title, len(samples))
        self.result["test_data"][key] = describe_test_data(title, samples)

    def _create_writer(self, name: str) -> PredictionWriter:
        return PredictionWriter(self._workspace, DIRECTORY, BUNDLED_MODELS[name])
