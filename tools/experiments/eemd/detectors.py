"""Measures a detector's average precision on AFW and on WIDER FACE's validation images."""

from pathlib import Path

from data_prep.datasets.afw import read_afw
from data_prep.datasets.wider import read_official_validation
from tools.common.results import DataDescription, describe_model
from tools.evaluation.data_digest import describe_test_data
from tools.evaluation.detection import compute_average_precision, count_faces
from tools.evaluation.protocols import compute_afw_precisions, detect_for_ranking, load_detector
from tools.experiments.eemd.results import DetectorScores

_WIDER_MIN_FACE = 10  # the height, in pixels, below which WIDER FACE ignores a face


def describe_detection_data(data_directory: Path) -> dict[str, DataDescription]:
    """Identifies the test sets that `evaluate_detector` reads."""
    levels = read_official_validation(data_directory)
    return {
        "afw": describe_test_data("AFW", read_afw(data_directory)),
        **{f"wider_{level}": describe_test_data(f"WIDER FACE, {level}", samples) for level, samples in levels.items()},
    }


def evaluate_detector(model: Path, data_directory: Path) -> DetectorScores:
    """Scores the detector in the file `model`, in percent."""
    detector, levels = load_detector(model), read_official_validation(data_directory)
    precision, aligned_precision = compute_afw_precisions(detector, read_afw(data_directory))
    detections = detect_for_ranking(detector, levels["hard"], _WIDER_MIN_FACE)
    return {
        "model": describe_model(model, detector.net.metadata),
        "afw": precision,
        "afw_fitted": aligned_precision,
        "wider_photos": len(detections),
        "wider_faces": {level: count_faces(samples) for level, samples in levels.items()},
        "wider": {level: round(compute_average_precision(detections, samples), 2) for level, samples in levels.items()},
    }
