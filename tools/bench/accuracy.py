"""End-to-end scores of the models and the baselines on AFLW's test images, each with its own detector."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from data_prep.datasets.aflw import IBUG68_INDICES, AflwFace, read_aflw
from edgemark import Landmarker
from edgemark.arrays import FloatArray
from edgemark.geometry.boxes import get_box_size
from tools.bench.baselines import BaselineProcess
from tools.bench.latency import read_case
from tools.bench.results import AccuracyScores, EngineAccuracy
from tools.evaluation.aggregation import estimate_mean
from tools.evaluation.data_digest import describe_test_data
from tools.evaluation.end_to_end import Target, match_by_iou, score_predictions
from tools.evaluation.metrics import MAX_CORRECT_NME
from tools.evaluation.protocols import group_by_yaw

_MESH_ENGINE = "mediapipe"  # predicts a mesh instead of the 68 points


def score_engines(
    landmarkers: Mapping[str, Landmarker], baselines: BaselineProcess, data_directory: Path
) -> AccuracyScores:
    """Scores each engine's recall on all faces, and its NME on the faces that all engines detect."""
    faces, validation_faces = read_aflw(data_directory, "test"), read_aflw(data_directory, "validation")
    errors = {
        name: np.array([score_predictions(Target.from_aflw(face), landmarker(face.image)).nme for face in faces])
        for name, landmarker in landmarkers.items()
    }
    test_cases, validation_cases = (
        baselines.save_cases([read_case(face.image, face.box) for face in split]) for split in (faces, validation_faces)
    )
    vertices = select_nearest_vertices(baselines.predict_points(_MESH_ENGINE, validation_cases), validation_faces)
    for engine in baselines.stages:
        targets = [Target.from_aflw(face, vertices if engine == _MESH_ENGINE else IBUG68_INDICES) for face in faces]
        matches = map(score_predictions, targets, baselines.predict_points(engine, test_cases))
        errors[engine] = np.array([match.nme for match in matches])
    is_detected_by_all = np.isfinite([*errors.values()]).all(axis=0)
    engines = {
        name: EngineAccuracy(
            percent_found=[round(100 * np.isfinite(group).mean(), 1) for group in group_by_yaw(nme, faces)],
            percent_right=round(100 * (nme <= MAX_CORRECT_NME).mean(), 1),
            error=estimate_mean(nme[is_detected_by_all]),
        )
        for name, nme in errors.items()
    }
    return {
        "faces": len(faces),
        "found_by_all": int(is_detected_by_all.sum()),
        "engines": engines,
        "test_data": {"aflw": describe_test_data("AFLW2000", faces)},
    }


def select_nearest_vertices(meshes: Sequence[Sequence[FloatArray]], faces: Sequence[AflwFace]) -> list[int]:
    """Returns, for each of AFLW's points, the mesh vertex that is nearest on average. `meshes` are by image."""
    distances = [
        np.linalg.norm(face.points[:, None] - mesh, axis=2) / get_box_size(face.box)
        for face, image_meshes in zip(faces, meshes, strict=True)
        if (mesh := match_by_iou(Target.from_aflw(face), image_meshes)) is not None
    ]
    return list(np.nansum(distances, axis=0).argmin(axis=1).tolist())
