"""Runs dlib and MediaPipe, in their separate environment.

Each line of standard input is a JSON request: [action, engine, stage, path of the cases]. The response to "time" is
one trial's times; to "count", the number of faces in each case; and to "points", their points.
"""

import json
import os
import sys
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import dlib
import mediapipe
import numpy as np

from tools.bench.cases import Case, Stage, load_cases, time_cases

_DLIB_MODEL = os.environ.get("DLIB_MODEL", "/usr/share/dlib/shape_predictor_68_face_landmarks.dat")
_MAX_FACE_COUNT = 5


def _create_stages() -> dict[str, dict[str, Stage]]:
    detect, predict = dlib.get_frontal_face_detector(), dlib.shape_predictor(_DLIB_MODEL)
    mediapipe_detector = mediapipe.solutions.face_detection.FaceDetection(model_selection=0)

    def predict_from_box(case: Case) -> Sequence[Any]:
        return [predict(case.rgb, dlib.rectangle(*map(round, case.box.tolist())))]

    def detect_and_predict(case: Case, *, upsample_count: int) -> Sequence[Any]:
        return [predict(case.rgb, box) for box in detect(case.rgb, upsample_count)]

    def create_mesh_stage(**settings: Any) -> Stage:
        model = mediapipe.solutions.face_mesh.FaceMesh(**settings)
        return lambda case: model.process(case.rgb).multi_face_landmarks or []

    return {
        "dlib": {
            "points": predict_from_box,
            "varied_points": predict_from_box,
            "dlibs_photo": partial(detect_and_predict, upsample_count=0),
            "scored": partial(detect_and_predict, upsample_count=1),
        },
        "mediapipe": {
            "detection": lambda case: mediapipe_detector.process(case.rgb).detections or [],
            "photo": create_mesh_stage(static_image_mode=True),
            "frame": create_mesh_stage(),
            "scored": create_mesh_stage(static_image_mode=True, max_num_faces=_MAX_FACE_COUNT),
        },
    }


def _get_points(engine: str, face: Any, rgb: np.ndarray) -> list[tuple[float, float]]:
    if engine == "dlib":
        return [(point.x, point.y) for point in face.parts()]
    height, width = rgb.shape[:2]
    return [(point.x * width - 0.5, point.y * height - 0.5) for point in face.landmark]


def main() -> None:
    """Prints the versions and each engine's stages, and then serves requests until standard input closes."""
    stages, load = _create_stages(), cache(load_cases)
    versions = {"dlib": dlib.__version__, "mediapipe": mediapipe.__version__}
    print(json.dumps({"versions": versions, "stages": {engine: [*stages[engine]] for engine in stages}}), flush=True)
    for action, engine, stage_name, case_path in map(json.loads, sys.stdin):
        stage, cases = stages[engine][stage_name], load(case_path)
        response: object
        if action == "time":
            response = time_cases(stage, cases)
        elif action == "count":
            response = [len(stage(case)) for case in cases]
        else:
            response = [[_get_points(engine, face, case.rgb) for face in stage(case)] for case in cases]
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    main()
