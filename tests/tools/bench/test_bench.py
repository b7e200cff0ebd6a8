"""The benchmark's logic. No test depends on a measured time."""

from functools import partial

import numpy as np
import pytest

from data_prep.datasets.aflw import read_aflw
from edgemark import EdgemarkError, Landmarker
from edgemark.geometry.boxes import compute_iou, get_box_size
from edgemark.io.model_files import BUNDLED_DETECTOR, BUNDLED_MODELS
from tests.support import ASTRONAUT
from tools.bench import latency, tables, throughput
from tools.bench.accuracy import select_nearest_vertices
from tools.bench.cases import Case, load_cases, save_cases
from tools.bench.portrait import render_portrait

create_sdn = partial(Landmarker, "sdn", threads=1)


@pytest.fixture(scope="module")
def cases(synthetic_data):
    return {stage: cases[:2] for stage, cases in latency.create_cases(create_sdn, synthetic_data).items()}


def test_saved_cases_load_unchanged_and_in_order(tmp_path):
    cases = [Case(np.full((size, 3, 3), size, np.uint8), np.arange(4.0) + size) for size in range(1, 13)]
    save_cases(cases, tmp_path / "cases.npz")
    np.testing.assert_equal(load_cases(str(tmp_path / "cases.npz")), cases)


def test_nearest_vertices_recover_a_permutation_of_aflw_points(synthetic_data):
    faces, permutation = read_aflw(synthetic_data, "validation"), np.random.default_rng(0).permutation(21)
    meshes = [[np.where(np.isnan(face.points), face.box[:2], face.points)[permutation]] for face in faces]
    assert permutation[select_nearest_vertices(meshes, faces)].tolist() == [*range(21)]


def test_each_trial_times_the_stage_and_min_face_that_its_label_states(cases, monkeypatch):
    """A trial runs on a portrait with a face of 33 px, which only the default min_face detects."""
    small_face = Case(render_portrait(640, 480, zoom=0.18), np.array([300.0, 220, 340, 260]))
    monkeypatch.setattr(latency, "time_cases", lambda stage, cases: (stage(cases[0]), stage(small_face)))
    outputs = {stage: trial() for stage, trial in latency.create_trials("sdn", create_sdn, cases).items()}

    (detection,), small_detections = outputs["detection"]
    assert get_box_size(detection) == pytest.approx(0.4 * 480, rel=0.15)
    assert small_detections == []
    for stage in ("points", "varied_points"):
        (face,), _ = outputs[stage]
        assert (face.score, list(face.box)) == (None, cases[stage][0].box.tolist())
    for stage, small_face_count in {"photo": 0, "dlibs_photo": 0, "photo_default": 1}.items():
        (face,), small_faces = outputs[stage]
        assert compute_iou(np.array(face.box), detection) > 0.7
        assert (face.track_id, len(small_faces)) == (None, small_face_count)
    (face,), (next_face,) = outputs["frame"]
    assert face.track_id == next_face.track_id is not None


def test_stage_that_misses_its_face_raises(cases):
    blank = [Case(np.zeros((480, 640, 3), np.uint8), np.zeros(4))]
    with pytest.raises(EdgemarkError, match="sdn detects 0 faces instead of 1 in the stage photo"):
        latency.create_trials("sdn", create_sdn, {**cases, "photo": blank})


def test_job_with_missed_faces_raises():
    with pytest.raises(EdgemarkError, match="1 of 2 faces"):
        throughput.measure_job(throughput.Job(ASTRONAUT, 2), {"sdn": BUNDLED_MODELS["sdn"]}, BUNDLED_DETECTOR)


def test_trials_of_one_stage_run_consecutively():
    calls = []

    def run_trial(milliseconds):
        calls.append(milliseconds)
        return [milliseconds]

    trials = {"sdn": {"points": 1, "photo": 2}, "dlib": {"points": 3}}
    times = latency.run_trials(
        {engine: {stage: partial(run_trial, time) for stage, time in trials[engine].items()} for engine in trials}
    )
    assert calls[:4] == [1, 3, 2, 1]
    assert times == {"points": {"sdn": 1, "dlib": 3}, "photo": {"sdn": 2}}


def test_engine_without_the_first_stage_gets_a_column():
    times = {"detection": {"sdn": 1}, "points": {"sdn": 3, "dlib": 2}}
    assert tables.format_latency({"milliseconds": times}).endswith("| Landmarks from a box | 3.00 | 2.00 |")


@pytest.mark.parametrize(
    ("milliseconds", "expected"),
    [(10, "2.3x faster than dlib"), (163, "7.1x slower than dlib"), (23.5, "as fast as dlib")],
)
def test_speedup_is_a_factor_of_at_least_one(milliseconds, expected):
    assert tables.format_baseline_speedups({"fast": milliseconds, "dlib": 23}, "fast") == expected
