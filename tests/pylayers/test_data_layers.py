import json

import numpy as np
import pytest

from data_prep.builders.detection import build_detection_lmdb
from data_prep.builders.landmark import build_landmark_lmdb
from data_prep.formats.lmdb_dataset import Record, write_lmdb
from edgemark import EdgemarkError
from edgemark.backends.pycaffe import build_net
from pylayers.face_data import FaceData
from pylayers.mixed_data import MixedData
from pylayers.scene_data import SceneData


def build_data_net(layer, source, **settings):
    tops = " ".join(f'top: "{name}"' for name in layer.TOPS)
    param_str = json.dumps({"source": str(source), "batch_size": 3, "size": 32, **settings})
    return build_net(
        f'layer {{ name: "data" type: "Python" {tops} python_param {{ '
        f"""module: "{layer.__module__}" layer: "{layer.__name__}" param_str: '{param_str}' }} }}"""
    )


@pytest.mark.parametrize(
    ("build_lmdb", "layer", "layer_settings"),
    [(build_landmark_lmdb, FaceData, {"margin": 1.3}), (build_detection_lmdb, SceneData, {})],
)
def test_batch_depends_only_on_the_seed_and_its_index(synthetic_data, tmp_path, build_lmdb, layer, layer_settings):
    build_lmdb(synthetic_data, tmp_path / "db")

    def read_batches(count, **settings):
        net = build_data_net(layer, tmp_path / "db", **layer_settings, **settings)
        return [net.forward()["data"].copy() for _ in range(count)]

    first, second = read_batches(2, seed=5)
    assert first.shape == (3, 1, 32, 32)
    assert not np.array_equal(first, second)
    assert np.array_equal(read_batches(1, seed=5, first_batch=1)[0], second)
    assert not np.array_equal(read_batches(1, seed=6)[0], first)
    assert np.array_equal(read_batches(5, seed=5, stride=2, workers=2), read_batches(9, seed=5)[::2])


@pytest.mark.parametrize(
    ("layer", "settings", "message"),
    [
        (FaceData, {"margin": 1.3, "margn": 1}, "FaceData's param_str: unknown key 'margn'"),
        (MixedData, {"sprad": []}, "unknown key 'sprad'. This layer's keys are size, margin, spread, rough_shares"),
        (MixedData, {"jitter_std": []}, "unknown key 'jitter_std'"),
        (MixedData, {"margin": 1.3, "spread": [0, 0, 0]}, "the key 'rough_shares' is required"),
    ],
)
def test_param_str_errors_name_the_keys_as_written_in_a_prototxt(tmp_path, layer, settings, message):
    write_lmdb(tmp_path / "db", [Record(np.zeros((2, 2), np.uint8), np.zeros((1, 2)))], {})
    with pytest.raises(EdgemarkError, match=message):
        build_data_net(layer, tmp_path / "db", **settings)
