"""The prototxts: their shapes, their generators, and that each net can learn."""

from functools import partial

import numpy as np
import pytest

from edgemark.backends.pycaffe import build_net
from tests import rank_functions
from tests.support import ROOT
from tools.engine.distributed import LaunchConfig, launch_ranks
from tools.experiments.eemd.paper import DROPOUTS
from tools.export.onnx_export import get_deploy_net
from tools.nets import yolov3
from tools.nets.heatmap_nets import GENERATORS
from tools.nets.solver_config import SolverConfig, format_prototxt


@pytest.mark.parametrize(
    ("name", "step_count", "max_loss_ratio"),
    [
        ("heatmap", 60, 0.7),
        ("accurate", 15, 0.7),
        ("mdn", 12, 0.7),
        ("cdn", 14, 0.95),
        ("classifier", 12, 0.5),
        ("yolov3", 6, 0.9),
    ],
)
def test_net_overfits_one_batch(synthetic_lmdbs, tmp_path, name, step_count, max_loss_ratio):
    losses = launch_ranks(
        LaunchConfig(), partial(rank_functions.overfit_one_batch, name, synthetic_lmdbs[name], step_count), tmp_path
    )
    assert np.mean(losses[-3:]) < max_loss_ratio * losses[0]


def build_deploy_net(name):
    net = build_net(format_prototxt(get_deploy_net(SolverConfig.read(ROOT / "solvers" / f"{name}.prototxt").net)))
    return {name: blob.data.shape[1:] for name, blob in net.blobs.items()}, net


def test_mdn_shapes_match_table_1():
    sides = {"conv1_1": 94, "conv1_2": 92, "pool1": 46, "conv2_1": 44, "conv2_2": 42, "pool2": 21}
    sides |= {"conv3_1": 19, "conv3_2": 17, "conv3_3": 15, "pool3": 7}
    assert build_deploy_net("mdn")[0] == {
        "data": (2, 96, 96),
        **{name: (64 if name in ("conv1_1", "conv2_1") else 128, side, side) for name, side in sides.items()},
        **dict.fromkeys(("fc4", "fc5", "fc6"), (512,)),
        **dict.fromkeys(("output", "points"), (136,)),
    }


def test_classifier_shapes_match_table_1():
    assert build_deploy_net("classifier")[0] == {
        "data": (1, 96, 96),
        "conv1": (32, 94, 94),
        "pool1": (32, 47, 47),
        "conv2": (64, 46, 46),
        "pool2": (64, 23, 23),
        "conv3": (128, 22, 22),
        "pool3": (128, 11, 11),
        "fc4": (512,),
        "fc5": (512,),
        **dict.fromkeys(("output", "shares"), (14,)),
    }


@pytest.mark.parametrize(
    ("placement", "expected_bottoms"),
    [
        ("0-Dp", []),
        ("1-Dp", ["pool3"]),
        ("2-Dp", ["pool2", "pool3"]),
        ("3-Dp", ["pool1", "pool2", "pool3"]),
        ("1-Dp-fc", ["fc5"]),
        ("2-Dp-fc", ["fc4", "fc5"]),
        ("Pool1", ["pool1"]),
        ("Pool2", ["pool2"]),
    ],
)
def test_dropout_placement_selects_its_layers(placement, expected_bottoms):
    net = SolverConfig.read(ROOT / "solvers" / "mdn.prototxt", DROPOUTS[placement]).net
    assert [layer.bottom[0] for layer in net.layer if layer.type == "Dropout"] == expected_bottoms


def test_yolov3_matches_its_generator_and_darknet_parameter_count():
    assert yolov3.PROTOTXT.read_text() == yolov3.generate_prototxt(), "run `python -m tools.nets.yolov3`"
    blob_shapes, net = build_deploy_net("yolov3")
    assert [blob_shapes[f"head{stride}"] for stride in (8, 16, 32)] == [(15, 52, 52), (15, 26, 26), (15, 13, 13)]
    kernels = [layer.blobs[0].count for layer in net.layers if layer.type == "Convolution"]
    assert (len(kernels), sum(kernels)) == (75, pytest.approx(61.5e6, rel=0.002))


def test_no_caffe_patch_extends_the_prototxt_schema():
    """So whatever our build reads, stock Caffe reads too."""
    patches = [path.read_text() for path in (ROOT / "docker" / "patches").glob("*.patch")]
    assert patches
    assert not any("caffe.proto" in patch or "\n+REGISTER_" in patch for patch in patches)


@pytest.mark.parametrize("name", GENERATORS)
def test_heatmap_prototxt_matches_its_generator(name):
    assert (ROOT / "prototxt" / f"{name}.prototxt").read_text() == GENERATORS[name](), "run tools.nets.heatmap_nets"
