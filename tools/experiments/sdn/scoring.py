"""Scores one SDN model by the protocol of the paper's tables. Unlike `measure`, it needs no Caffe and no run."""

from pathlib import Path

from data_prep.datasets.annotations import LabelledFace
from data_prep.datasets.registry import LandmarkDataset
from edgemark.models.multi_stage import MultiStageRegressor
from tools.evaluation.aggregation import ErrorsBySubset, compute_nme_by_subset, summarise_errors
from tools.evaluation.predictions import PredictionWriter
from tools.evaluation.protocols import predict_points, transfer_box_offsets
from tools.experiments.sdn.results import OnePassScores


def score_one_pass(
    regressor: MultiStageRegressor, dataset: LandmarkDataset, data_directory: Path, writer: PredictionWriter
) -> tuple[OnePassScores, ErrorsBySubset]:
    """Returns the scores on a data set's test split, and the per-face NMEs from that set's boxes."""
    faces = dataset.read(data_directory, "test")

    def compute_errors(name: str, faces: list[LabelledFace]) -> ErrorsBySubset:
        errors = compute_nme_by_subset(points := predict_points(regressor, faces, passes=1), faces, dataset)
        writer.write_test_split(name, faces, points, errors)
        return errors

    errors = compute_errors(dataset.name, faces)
    scores = OnePassScores(scores=summarise_errors(errors))
    if dataset.has_label_centred_test_boxes:
        shifted_faces = transfer_box_offsets(faces, dataset.read(data_directory, "train"))
        scores["from_loose_boxes"] = summarise_errors(compute_errors(f"{dataset.name}-loose-boxes", shifted_faces))
    return scores, errors
