import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from distributed import Client
from PIL import Image
from skimage import data as sample_images

from edgemark import EdgemarkError, Landmarker
from edgemark.geometry.affine import transform_points
from edgemark.geometry.boxes import get_bounding_box, get_box_size
from edgemark.io.model_files import resolve_model_path
from edgemark.transforms.downsampling import convert_to_grey
from tests.edgemark.keypoints import ASTRONAUT_KEYPOINTS, KEYPOINT_TOLERANCE, get_keypoints
from tests.support import ASTRONAUT, compute_mean_distance


def test_points_match_reference_keypoints(landmarker):
    (face,) = landmarker(ASTRONAUT)
    assert (face.points.shape, face.points.dtype, face.markup) == ((68, 2), np.float32, "ibug68")
    assert 0.8 < face.score <= 1
    assert compute_mean_distance(get_keypoints(face), ASTRONAUT_KEYPOINTS) < KEYPOINT_TOLERANCE


@pytest.mark.parametrize(("scale", "degrees"), [(0.3, 0), (0.6, 25), (1, -25), (2.5, 0), (4, 10), (5.5, 0)])
def test_face_is_detected_at_any_scale_up_to_the_image_size(landmarker, astronaut, scale, degrees):
    matrix = cv2.getRotationMatrix2D((224, 118), degrees, scale) + np.array([[0, 0, 96], [0, 0, 122]])
    (face,) = landmarker(cv2.warpAffine(cv2.GaussianBlur(astronaut, (0, 0), 0.3 / scale), matrix, (640, 480)))
    assert compute_mean_distance(get_keypoints(face), transform_points(matrix, ASTRONAUT_KEYPOINTS)) < 2.5 * scale


def test_min_face_detects_16_px_face_in_large_image(landmarker, astronaut):
    image = np.full((1500, 2000, 3), 120, np.uint8)
    image[700:780, 900:980] = cv2.resize(astronaut, (80, 80), interpolation=cv2.INTER_AREA)
    assert landmarker(image) == []
    (face,) = Landmarker(min_face=16)(image)
    assert get_box_size(np.array(face.box)) == pytest.approx(16, abs=2.5)
    assert compute_mean_distance(get_keypoints(face), ASTRONAUT_KEYPOINTS * 80 / 512 + (899.6, 699.6)) < 1.2


def test_every_face_in_a_grid_is_detected_once(landmarker, astronaut):
    faces, tile_size = landmarker(np.tile(astronaut[20:220, 130:320], (4, 6, 1))), (190, 200)
    tile_indices = sorted(tuple((face.points.mean(axis=0) // tile_size).tolist()) for face in faces)
    assert tile_indices == [(column, row) for column in range(6) for row in range(4)]
    assert [face.score for face in faces] == sorted((face.score for face in faces), reverse=True)
    expected = ASTRONAUT_KEYPOINTS - (130, 20)
    assert max(compute_mean_distance(get_keypoints(face) % tile_size, expected) for face in faces) < KEYPOINT_TOLERANCE


@pytest.mark.parametrize("name", ["coffee", "rocket", "brick", "grass", "page", "gravel", "coins", "clock", "moon"])
def test_image_without_face_gives_empty_list(landmarker, name):
    assert landmarker(getattr(sample_images, name)()) == []


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 2, 3), (480, 640, 3)])
def test_blank_image_of_any_shape_gives_empty_list(landmarker, shape):
    assert landmarker(np.zeros(shape, np.uint8)) == []


def test_batch_accepts_stacked_array_and_repeated_pil_image(landmarker, astronaut):
    assert [len(faces) for faces in landmarker.batch(np.stack([convert_to_grey(astronaut)] * 2))] == [1, 1]
    assert [len(faces) for faces in Landmarker(threads=2).batch([Image.open(ASTRONAUT)] * 4)] == [1] * 4


def test_batch_rejects_single_image(landmarker, astronaut):
    for image in (astronaut, convert_to_grey(astronaut), Image.fromarray(astronaut), ASTRONAUT):
        with pytest.raises(EdgemarkError, match="several images"):
            landmarker.batch(image)


def test_batch_error_names_index_of_invalid_image(landmarker, astronaut):
    with pytest.raises(EdgemarkError, match="image 1 of the batch"):
        landmarker.batch([astronaut, b""])


def test_batch_uses_loaded_nets_after_model_file_changes(astronaut, tmp_path):
    landmarker = Landmarker(model_path := shutil.copy(resolve_model_path("fast"), tmp_path))
    shutil.copy(resolve_model_path("sdn-cofw"), model_path)
    assert landmarker.batch([astronaut])[0][0].points == pytest.approx(landmarker(astronaut)[0].points, abs=0.01)


def test_batch_copies_array_that_generator_reuses(landmarker, astronaut):
    def generate_shifted_images():
        buffer = astronaut.copy()
        for shift in range(0, 120, 10):
            buffer[...] = np.roll(astronaut, shift, axis=1)
            yield buffer

    expected = [landmarker(image)[0].points for image in generate_shifted_images()]
    actual = [faces[0].points for faces in Landmarker(threads=2).batch(generate_shifted_images())]
    assert np.array(actual) == pytest.approx(np.array(expected), abs=1e-3)


def test_given_boxes_yield_one_face_each_in_order(landmarker, astronaut):
    (detected,) = landmarker(astronaut)
    boxes = [(900, 900, 950, 950), detected.box, tuple(get_bounding_box(detected.points))]
    faces = landmarker(astronaut, boxes=boxes)
    assert [face.box for face in faces] == boxes
    assert faces[0].score is None
    assert all(compute_mean_distance(face.points, detected.points) < 1.5 for face in faces[1:])
    assert landmarker(astronaut, boxes=[]) == []


@pytest.mark.parametrize(
    "boxes", [(1, 2, 30, 40), [(5, 5, 5, 9)], [(9, 9, 1, 1)], [(0, 0, np.nan, 9)], [(0, 0, np.inf, 9)], [(1, 2), (3,)]]
)
def test_invalid_boxes_raise(landmarker, astronaut, boxes):
    with pytest.raises(EdgemarkError, match=r"list of \(x1, y1, x2, y2\)"):
        landmarker(astronaut, boxes=boxes)


@pytest.mark.parametrize(
    "argument",
    [{"model": "best"}, {"model": None}, {"backend": "torch"}, {"device": "tpu"}, {"threads": 0}, {"min_face": 0.2}],
    ids=str,
)
def test_invalid_argument_error_names_its_value(argument):
    (value,) = argument.values()
    with pytest.raises(EdgemarkError, match=str(value)):
        Landmarker(**argument)


def test_min_face_that_would_exhaust_memory_raises():
    with pytest.raises(EdgemarkError, match="needs a min_face of at least 11, not 8"):
        Landmarker(min_face=8)(np.zeros((6000, 6000), np.uint8))


@pytest.mark.parametrize("backend", ["onnx", "caffe"])
def test_landmarker_is_thread_safe(astronaut, backend):
    landmarker = Landmarker(backend=backend, min_face=40)
    images = [astronaut[:, shift:] for shift in range(0, 160, 10)]
    with ThreadPoolExecutor(4) as pool:
        for image, faces in zip(images, pool.map(landmarker, images), strict=True):
            assert faces[0].points == pytest.approx(landmarker(image)[0].points, abs=1e-3)


def test_pickle_keeps_arguments_in_another_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(resolve_model_path("sdn").parent)
    pickled = pickle.dumps(Landmarker("sdn.onnx", min_face=33, detector="detector.onnx"))
    monkeypatch.chdir(tmp_path)
    landmarker = pickle.loads(pickled)
    assert landmarker.min_face == 33
    assert len(landmarker(ASTRONAUT)) == 1


def test_landmarker_runs_on_dask_cluster(landmarker, astronaut):
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        faces, flipped_faces = client.gather(client.map(landmarker, [ASTRONAUT, astronaut[:, ::-1]]))
    assert faces[0].points == pytest.approx(landmarker(ASTRONAUT)[0].points, abs=1e-3)
    assert flipped_faces[0].box[0] > 200
