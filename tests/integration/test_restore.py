import caffe
import numpy as np

from tests.support import run_make


def test_make_restore_writes_files_that_caffe_loads(landmarker, tmp_path):
    assert run_make("restore", f"OUT={tmp_path}").returncode == 0
    directory = tmp_path / "restored" / "landmarks"
    net = caffe.Net(str(directory / "fast-net.prototxt"), caffe.TEST, weights=str(directory / "fast-net.caffemodel"))
    batch = np.random.default_rng(0).normal(size=(1, 1, 96, 96)).astype(np.float32)
    expected = landmarker.landmark_model.nets[0](batch)[0]
    np.testing.assert_allclose(net.forward(data=batch)["points"], expected, atol=1e-3)
