"""The layers and the solver that docker/patches changes, against reference implementations."""

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

from edgemark.backends.pycaffe import build_net, caffe
from tests.support import format_input_layer


def build_single_layer_net(data, body):
    layer = f'layer {{ name: "x" bottom: "data" top: "out" {body} }}'
    net = build_net(f"force_backward: true\n{format_input_layer(data=data.shape)}{layer}")
    net.blobs["data"].data[...] = data
    return net


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def test_tanh_matches_numpy():
    values = np.concatenate([np.linspace(-12, 12, 100001), [0, 1e-20, -1e30, np.inf, np.nan]]).astype(np.float32)
    actual = build_single_layer_net(values, 'type: "TanH"').forward()["out"]
    np.testing.assert_allclose(actual, np.tanh(values), rtol=1e-6)


@given(*[st.integers(1, 19)] * 2, st.integers(1, 4), st.integers(1, 3), st.integers(0, 3), st.integers(1, 2))
def test_convolution_forward_and_backward_match_numpy(height, width, kernel, stride, pad, dilation):
    span = dilation * (kernel - 1) + 1
    assume(min(height, width) + 2 * pad >= span)
    rng = np.random.default_rng(0)
    data = rng.normal(size=(2, 3, height, width))
    net = build_single_layer_net(
        data,
        f'type: "Convolution" convolution_param {{ num_output: 2 kernel_size: {kernel} stride: {stride} pad: {pad} '
        f'dilation: {dilation} bias_term: false weight_filler {{ type: "gaussian" }} }}',
    )

    def convolve(maps):
        patches = sliding_window_view(np.pad(maps, [(0, 0)] * 2 + [(pad, pad)] * 2), (span, span), (2, 3))
        patches = patches[:, :, ::stride, ::stride, ::dilation, ::dilation]
        return np.einsum("nchwij,ocij->nohw", patches, net.params["x"][0].data)

    out = net.forward()["out"]
    np.testing.assert_allclose(out, convolve(data), atol=1e-4)
    # The backward pass is the forward's adjoint.
    top_diff, direction = rng.normal(size=out.shape), rng.normal(size=data.shape)
    bottom_diff = net.backward(out=top_diff)["data"]
    assert (bottom_diff * direction).sum() == pytest.approx((top_diff * convolve(direction)).sum(), abs=1e-2)


@given(st.integers(1, 9), *[st.integers(1, 23)] * 2, *[st.integers(0, 2)] * 2, *[st.sampled_from([16, 48])] * 2)
@example(9, 23, 23, 1, 1, 16, 48)  # more tiles than one chunk has
def test_winograd_matches_im2col(count, height, width, pad_h, pad_w, channels, filters):
    assume(min(height + 2 * pad_h, width + 2 * pad_w) >= 3)

    def run_convolution(phase):
        rng = np.random.default_rng(0)
        net = build_single_layer_net(
            rng.normal(size=(count, channels, height, width)),
            f'type: "Convolution" phase: {phase} '
            f"convolution_param {{ num_output: {filters} kernel_size: 3 pad_h: {pad_h} pad_w: {pad_w} }}",
        )
        for blob in net.params["x"]:
            blob.data[...] = rng.normal(size=blob.data.shape)
        for _ in range(2):  # the weights' gradients accumulate, and the bottom's does not
            out = net.forward()["out"]
            bottom_diff = net.backward(out=rng.normal(size=out.shape))["data"]
        return [values.copy() for values in (out, bottom_diff, *(blob.diff for blob in net.params["x"]))]

    winograd, im2col = run_convolution("TRAIN"), run_convolution("TEST")
    assert not np.array_equal(winograd[0], im2col[0]), "the two phases must use different algorithms"
    for actual, expected in zip(winograd, im2col, strict=True):
        assert_close(actual, expected)


@given(st.integers(2, 21), st.integers(2, 37), st.booleans())
def test_max_pooling_forward_and_backward_match_numpy(height, width, rounds_up):
    data = np.random.default_rng(0).integers(-3, 3, (2, 3, height, width)).astype(np.float32)  # with ties
    mode = "CEIL" if rounds_up else "FLOOR"
    parameters = f"pool: MAX kernel_size: 2 stride: 2 round_mode: {mode}"
    net = build_single_layer_net(data, f'type: "Pooling" pooling_param {{ {parameters} }}')
    padded = np.pad(data, [(0, 0), (0, 0), (0, rounds_up), (0, rounds_up)], constant_values=-np.inf)
    patches = sliding_window_view(padded, (2, 2), (2, 3))[:, :, ::2, ::2]
    assert np.array_equal(net.forward()["out"], patches.max(axis=(4, 5)))
    dy, dx = np.divmod(patches.reshape(*patches.shape[:4], 4).argmax(axis=4), 2)
    image, channel, row, column = np.indices(dy.shape)
    expected_diff = np.zeros_like(data)
    expected_diff[image, channel, 2 * row + dy, 2 * column + dx] = 1
    assert np.array_equal(net.backward(out=np.ones(dy.shape))["data"], expected_diff)


@pytest.mark.parametrize("top", ["out", "data"], ids=["separate top", "in-place"])
@pytest.mark.parametrize("phase", ["TRAIN", "TEST"])
def test_batch_norm_and_scale_match_numpy(phase, top):
    rng, axes = np.random.default_rng(0), (0, 2, 3)
    data, top_diff = rng.normal(30, 2, (3, 4, 5, 7)), rng.normal(size=(3, 4, 5, 7))
    stored_mean, stored_variance, scale, bias = rng.uniform(1, 2, (4, 4, 1, 1))
    net = build_net(
        f"force_backward: true {format_input_layer(data=data.shape)}"
        f'layer {{ name: "norm" type: "BatchNorm" bottom: "data" top: "{top}" phase: {phase} }}'
        f'layer {{ name: "scale" type: "Scale" bottom: "{top}" top: "{top}" scale_param {{ bias_term: true }} }}'
    )
    blobs = [*net.params["norm"], *net.params["scale"]]
    for blob, values in zip(blobs, (stored_mean, stored_variance, np.ones(1), scale, bias), strict=True):
        blob.data[...] = values.ravel()

    def compute_reference(x):
        batch_statistics = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
        mean, variance = batch_statistics if phase == "TRAIN" else (stored_mean, stored_variance)
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias

    assert_close(net.forward(data=data)[top], compute_reference(data))
    step = 1e-4 * rng.normal(size=data.shape)
    expected_change = (top_diff * (compute_reference(data + step) - compute_reference(data - step))).sum() / 2
    assert (net.backward(**{top: top_diff})["data"] * step).sum() == pytest.approx(expected_change, rel=1e-3)
    if phase == "TRAIN":
        assert_close(blobs[0].data, 0.999 * stored_mean.ravel() + data.mean(axes))
        assert_close(blobs[1].data, 0.999 * stored_variance.ravel() + data.var(axes, ddof=1))


@pytest.mark.parametrize("shape", [(5, 144), (2, 3, 4)])
def test_softmax_matches_scipy(shape):
    data = np.random.default_rng(0).normal(200, 5, shape)
    assert_close(build_single_layer_net(data, 'type: "Softmax"').forward()["out"], softmax(data, axis=1))


def test_adam_matches_reference_update(tmp_path):
    (tmp_path / "solver").write_text(
        'type: "Adam" base_lr: 0.1 momentum: 0.9 momentum2: 0.99 lr_policy: "fixed" net_param { '
        + format_input_layer(data=(1, 37))
        + 'layer { name: "x" type: "InnerProduct" bottom: "data" top: "loss" loss_weight: 1 '
        "inner_product_param { num_output: 1 bias_term: false } } }"
    )
    solver, mean, square, weights = caffe.get_solver(str(tmp_path / "solver")), 0, 0, 0
    for step, gradient in enumerate(np.random.default_rng(0).normal(size=(4, 1, 37)), 1):
        solver.net.blobs["data"].data[...] = gradient
        solver.step(1)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        weights -= 0.1 * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.99**step))
    assert_close(solver.net.params["x"][0].data, weights)
