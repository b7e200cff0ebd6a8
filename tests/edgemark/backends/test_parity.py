"""The default model's int8 net allows only a loose comparison of the back ends, so this compares a float export."""

import zipfile
from dataclasses import replace

import pytest
from skimage import data as sample_images

from edgemark import Landmarker
from edgemark.backends import BACKENDS
from edgemark.io.model_files import BUNDLED_MODELS, DEFAULT_MODEL, read_archive_metadata
from edgemark.io.model_metadata import MultiStageMetadata
from tests.support import assert_landmarkers_agree


@pytest.fixture
def float_model_path(tmp_path):
    """The default model, with each net exported again without quantisation."""
    from google.protobuf import text_format  # `make test-floors` collects this file without Caffe

    from edgemark.backends.pycaffe import caffe_pb2, read_stored_net, restore_net
    from tools.export.onnx_export import export_model, get_weights, write_model_archive

    metadata = read_archive_metadata(source := BUNDLED_MODELS[DEFAULT_MODEL], MultiStageMetadata)
    net_paths = {name: tmp_path / name for name in metadata.nets}
    for name, path in net_paths.items():
        stored = read_stored_net(zipfile.Path(source, name))
        definition = text_format.Parse(stored.prototxt, caffe_pb2.NetParameter())
        export_model(definition, get_weights(restore_net(stored)), replace(stored.metadata, is_int8=False), path)
    write_model_archive(metadata, net_paths, archive_path := tmp_path / "float.zip")
    return archive_path


def test_onnx_and_caffe_agree_on_float_export_of_default_model(float_model_path, astronaut):
    images = [astronaut, astronaut[:, ::-1], astronaut[::3, ::3], sample_images.camera()]
    assert_landmarkers_agree(*(Landmarker(float_model_path, backend, threads=1) for backend in BACKENDS), images)


def test_parity_assertion_does_not_count_skipped_faces(landmarker, astronaut):
    def predict_with_low_confidence(image):
        return [replace(face, confidence=0.1) for face in landmarker(image)]

    predict_with_low_confidence.landmark_model = landmarker.landmark_model
    predict_with_low_confidence.detector = landmarker.detector
    with pytest.raises(AssertionError, match="compared 0 faces"):
        assert_landmarkers_agree(predict_with_low_confidence, predict_with_low_confidence, [astronaut])
