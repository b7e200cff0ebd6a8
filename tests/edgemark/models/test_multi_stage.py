import cv2
import numpy as np
import pytest
from skimage import data as sample_images

from edgemark import Landmarker
from edgemark.backends.onnx_runtime import OnnxNet
from edgemark.geometry.affine import transform_points
from edgemark.geometry.boxes import get_bounding_box
from edgemark.io.model_files import MULTI_STAGE_MODELS
from edgemark.models.multi_stage import MultiStageRegressor
from edgemark.transforms.downsampling import convert_to_grey
from edgemark.transforms.pyramid import ImagePyramid
from tests.edgemark.keypoints import ASTRONAUT_KEYPOINTS, KEYPOINT_TOLERANCE, get_keypoints
from tests.support import compute_mean_distance

ASTRONAUT_BOX = (177, 78, 271, 172)


def test_only_unconverged_face_gets_another_pass(astronaut):
    landmarker = Landmarker("sdn", threads=1)
    pyramid, tight_box = ImagePyramid(convert_to_grey(astronaut)), get_bounding_box(landmarker(astronaut)[0].points)
    boxes = np.array([tight_box, np.add(tight_box, 14), tight_box])

    def predict_points(pass_count):
        predictions = landmarker.landmark_model.predict_from_boxes(pyramid, boxes, pass_count=pass_count)
        return np.array([prediction.points for prediction in predictions])

    adaptive, one_pass, two_passes = map(predict_points, (None, 1, 2))
    assert adaptive == pytest.approx(np.array([one_pass[0], two_passes[1], one_pass[2]]), abs=1e-3)
    assert np.abs(one_pass - two_passes).max(axis=(1, 2)).min() > 0.05


@pytest.mark.parametrize("model", MULTI_STAGE_MODELS)
def test_upright_box_on_rolled_face_gives_correct_points_and_roll(astronaut, model):
    landmarker = Landmarker(model, threads=1)
    for degrees in (-100, -60, 60, 100):
        matrix = cv2.getRotationMatrix2D((224, 125), -degrees, 1)
        (face,) = landmarker(cv2.warpAffine(astronaut, matrix, (512, 512)), [ASTRONAUT_BOX])
        expected = transform_points(matrix, ASTRONAUT_KEYPOINTS)
        assert compute_mean_distance(get_keypoints(face), expected) < KEYPOINT_TOLERANCE, degrees
        assert face.pose.roll == pytest.approx(degrees + 3, abs=6)
        assert face.confidence > 0.9, degrees


def test_background_box_gets_low_confidence_after_one_pass(landmarker, monkeypatch):
    batch_sizes, run_net = [], OnnxNet.__call__
    monkeypatch.setattr(OnnxNet, "__call__", lambda net, batch: batch_sizes.append(len(batch)) or run_net(net, batch))
    (face,) = landmarker(sample_images.brick(), [(100, 100, 300, 300)])
    assert face.confidence < 0.05
    assert batch_sizes == [1]


def test_nets_without_model_metadata_give_same_points_and_no_confidence(landmarker, astronaut):
    model, arguments = landmarker.landmark_model, (ImagePyramid(astronaut), np.array([ASTRONAUT_BOX]))
    (expected,) = model.predict_from_boxes(*arguments)
    (actual,) = MultiStageRegressor(*model.nets).predict_from_boxes(*arguments)
    assert np.array_equal(actual.points, expected.points)
    assert actual.confidence is None
    assert actual.visibility_mask.all()
