"""The latency of each stage on one core, from decoded arrays."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from data_prep.datasets.registry import W300
from edgemark import EdgemarkError, Landmarker
from edgemark.arrays import FloatArray
from edgemark.geometry.boxes import get_box_size
from edgemark.io.image.reader import ImageLike, read_image
from edgemark.transforms.pyramid import ImagePyramid
from tools.bench.baselines import BaselineProcess
from tools.bench.cases import Case, Stage, time_cases
from tools.bench.portrait import render_portrait, render_portrait_frames
from tools.bench.results import SmallestFaces
from tools.common.timing import Trial, run_interleaved_trials

MEDIAPIPE_MIN_FACE, DLIB_MIN_FACE = 80, 64  # values of min_face that detect faces at least as small as each baseline
_VARIED_FACE_COUNT = 50
_FRAME_COUNT = 60
_WHOLE_IMAGE_STAGES = {"mediapipe": "photo", "dlib": "dlibs_photo"}

LandmarkerFactory = Callable[..., Landmarker]  # takes `min_face`
CasesByStage = Mapping[str, Sequence[Case]]


def read_case(image: ImageLike, box: FloatArray) -> Case:
    """Decodes a data set's image to RGB."""
    return Case(np.array(Image.fromarray(read_image(image, upright=False)).convert("RGB")), box)


def create_cases(factory: LandmarkerFactory, data_directory: Path) -> CasesByStage:
    """Creates each stage's inputs. The portrait's box is its detection, converted to a landmark box."""
    image, landmarker = render_portrait(640, 480), factory(min_face=MEDIAPIPE_MIN_FACE)
    box = landmarker.detector.convert_to_landmark_boxes(np.array([landmarker(image)[0].box]))[0]
    faces, portrait = W300.read(data_directory, "test"), [Case(image, box)]
    step = max(len(faces) // _VARIED_FACE_COUNT, 1)
    return {
        **dict.fromkeys(("detection", "points"), portrait),
        "varied_points": [read_case(face.image, face.box) for face in faces[::step]],
        **dict.fromkeys(("photo", "dlibs_photo", "photo_default"), portrait),
        "frame": [Case(frame, box) for frame in render_portrait_frames(640, 480, count=_FRAME_COUNT)],
    }


def create_trials(engine: str, factory: LandmarkerFactory, cases: CasesByStage) -> dict[str, Trial]:
    """Creates a model's trial for each stage. Raises EdgemarkError unless each case gives exactly one face."""
    landmarker = factory()
    like_mediapipe, like_dlib = factory(min_face=MEDIAPIPE_MIN_FACE), factory(min_face=DLIB_MIN_FACE)
    tracked_faces = like_mediapipe.track(itertools.cycle(case.rgb for case in cases["frame"]))
    stages: dict[str, Stage] = {
        "detection": lambda case: [*landmarker.detector(ImagePyramid(case.rgb), MEDIAPIPE_MIN_FACE)[0]],
        **dict.fromkeys(("points", "varied_points"), lambda case: landmarker(case.rgb, case.box[None])),
        "photo": lambda case: like_mediapipe(case.rgb),
        "dlibs_photo": lambda case: like_dlib(case.rgb),
        "photo_default": lambda case: landmarker(case.rgb),
        "frame": lambda _: next(tracked_faces),
    }
    for stage in cases:
        _check_face_counts(engine, stage, (len(stages[stage](case)) for case in cases[stage]))
    return {stage: partial(time_cases, stages[stage], cases[stage]) for stage in cases}


def create_baseline_trials(baselines: BaselineProcess, engine: str, cases: CasesByStage) -> dict[str, Trial]:
    """Creates a baseline's trial for each stage that it has, with the same check as `create_trials`."""
    paths = {stage: baselines.save_cases(cases[stage]) for stage in cases if stage in baselines.stages[engine]}
    for stage, path in paths.items():
        _check_face_counts(engine, stage, baselines.send_request("count", engine, stage, path))
    return {stage: partial(baselines.send_request, "time", engine, stage, path) for stage, path in paths.items()}


def run_trials(trials: Mapping[str, Mapping[str, Trial]]) -> dict[str, dict[str, float]]:
    """Runs `trials`, by engine and then by stage, and returns milliseconds by stage and then by engine."""
    times: dict[str, dict[str, float]] = {stage: {} for stages in trials.values() for stage in stages}
    # The engines of one stage run consecutively, because a shared machine's speed drifts.
    ordered = {
        (stage, engine): trials[engine][stage] for stage in times for engine in trials if stage in trials[engine]
    }
    for (stage, engine), milliseconds in run_interleaved_trials(ordered).items():
        times[stage][engine] = milliseconds
    return times


def measure_smallest_faces(factory: LandmarkerFactory, baselines: BaselineProcess) -> SmallestFaces:
    """Shrinks the portrait until each engine misses its face, to compare `min_face` with the baselines' limits."""
    landmarkers = {f"min_face={size}": factory(min_face=size) for size in (MEDIAPIPE_MIN_FACE, DLIB_MIN_FACE)}
    face = landmarkers[f"min_face={MEDIAPIPE_MIN_FACE}"](render_portrait(640, 480))[0]
    face_size, zooms = float(get_box_size(np.array(face.box))), 0.93 ** np.arange(30)
    cases = [Case(render_portrait(640, 480, zoom=zoom), np.zeros(4)) for zoom in zooms]
    counts = {name: [len(landmarker(case.rgb)) for case in cases] for name, landmarker in landmarkers.items()}
    path = baselines.save_cases(cases)
    counts |= {name: baselines.send_request("count", name, stage, path) for name, stage in _WHOLE_IMAGE_STAGES.items()}
    sizes = {engine: round(face_size * zooms[[*counts[engine], 0].index(0) - 1]) for engine in counts}
    return {"face_size": round(face_size), "smallest_face_found": sizes}


def _check_face_counts(engine: str, stage: str, counts: Iterable[int]) -> None:
    for count in counts:
        if count != 1:
            raise EdgemarkError(f"{engine} detects {count} faces instead of 1 in the stage {stage}; it cannot be timed")
