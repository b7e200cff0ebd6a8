"""Post-training quantisation: model files whose convolutions ONNX Runtime runs in 8-bit integers.

Such a file stores the same weights as the float one, so Caffe restores the same net from both. The graph rounds the
weights once, when it is loaded.
"""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from google.protobuf import text_format

from edgemark.arrays import FloatArray
from edgemark.backends import NetMetadataT
from edgemark.backends.pycaffe import Message, StoredNet, caffe, caffe_pb2, restore_net
from tools.export.onnx_export import export_model, get_weights
from tools.export.onnx_layers import LayerWriter, translate_convolution, translate_layer

_MAX_WEIGHT = 63  # without VNNI, x86 sums two products of a weight and a byte in 16 bits
_CLIPPED_FRACTION = 1e-5  # of a blob's values, beyond each end of its range
_EPSILON = caffe_pb2.BatchNormParameter().eps


def export_int8(stored: StoredNet[NetMetadataT], inputs: Iterable[FloatArray], path: Path) -> None:
    """Writes a quantised copy of a net. `inputs`, each (1, H, W), calibrate the ranges of its activations."""
    net, definition = restore_net(stored), text_format.Parse(stored.prototxt, caffe_pb2.NetParameter())
    translator = _Int8Translator(definition, net, inputs)
    export_model(definition, get_weights(net), replace(stored.metadata, is_int8=True), path, translator)


class _Int8Translator:
    """Quantises each Convolution-BatchNorm-Scale block except the first: on one channel, integers are no faster."""

    def __init__(self, definition: Message, net: caffe.Net, inputs: Iterable[FloatArray]) -> None:
        layers, self._weights = list(definition.layer), get_weights(net)
        blocks = [
            block
            for block in zip(layers, layers[1:], layers[2:], strict=False)
            if [layer.type for layer in block] == ["Convolution", "BatchNorm", "Scale"]
        ][1:]
        self._folds = {convolution.name: (norm.name, scale.name) for convolution, norm, scale in blocks}
        self._folded_layers = {*itertools.chain.from_iterable(self._folds.values())}
        blobs = {blob for convolution, _, scale in blocks for blob in (*convolution.bottom, *scale.top)}
        self._ranges = _calibrate_ranges(net, blobs, inputs)
        self._last_writers = {*{layer.top[0]: layer.name for layer in layers if layer.top[0] in blobs}.values()}

    def __call__(self, writer: LayerWriter) -> str:
        layer = writer.layer
        if layer.name in self._folded_layers:
            writer.add_weights()  # for Caffe to restore
            output = writer.inputs[0]
        else:
            output = self._translate_block(writer) if layer.name in self._folds else translate_layer(writer)
        if layer.name not in self._last_writers:
            return output
        scale, zero_point = self._get_scale_and_zero_point(layer.top[0])
        grid = writer.add_constant(np.array(scale, np.float32)), writer.add_constant(np.array(zero_point, np.uint8))
        return writer.add_node("DequantizeLinear", [writer.add_node("QuantizeLinear", [output, *grid]), *grid])

    def _get_scale_and_zero_point(self, blob: str) -> tuple[float, int]:
        low, high = self._ranges[blob]
        scale = max(high - low, 1e-6) / 255
        return scale, round(-low / scale)

    def _translate_block(self, writer: LayerWriter) -> str:
        """Writes a convolution with its BatchNorm and Scale folded in, quantised per output channel."""
        (means, variances, count), (gains, shifts) = (self._weights[name] for name in self._folds[writer.layer.name])
        gains = gains / np.sqrt(variances / count + _EPSILON)
        (kernels,) = writer.blobs
        max_weights = np.maximum(np.abs(kernels).max(axis=(1, 2, 3)), 1e-6)
        multipliers = (np.sign(gains) * _MAX_WEIGHT / max_weights).astype(np.float32)
        scales = np.maximum(np.abs(gains) * max_weights / _MAX_WEIGHT, 1e-6).astype(np.float32)
        bias_scales = scales * np.float32(self._get_scale_and_zero_point(writer.layer.bottom[0])[0])
        biases = np.rint((shifts - gains * means / count) / bias_scales).astype(np.int32)

        add_node, add_constant = writer.add_node, writer.add_constant
        scaled = add_node("Mul", [*writer.add_weights(), add_constant(multipliers[:, None, None, None])])
        integers = add_node("Cast", [add_node("Round", [scaled])], to=onnx.TensorProto.INT8)
        grid = add_constant(scales), add_constant(np.zeros(len(scales), np.int8))
        return translate_convolution(
            writer,
            add_node("DequantizeLinear", [integers, *grid], axis=0),
            add_node("DequantizeLinear", [add_constant(biases), add_constant(bias_scales)], axis=0),
        )


def _calibrate_ranges(
    net: caffe.Net, blobs: Iterable[str], inputs: Iterable[FloatArray]
) -> dict[str, tuple[float, float]]:
    """Returns a range for each blob that contains zero and, for 90% of the inputs, all but the clipped values."""
    extremes: dict[str, list[FloatArray]] = {blob: [] for blob in blobs}
    for image in inputs:
        net.forward(data=image[None])
        for blob, bounds in extremes.items():
            bounds.append(np.quantile(net.blobs[blob].data, (_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION)))
    ranges = {blob: np.quantile(bounds, (0.1, 0.9), axis=0).diagonal().tolist() for blob, bounds in extremes.items()}
    return {blob: (min(low, 0), max(high, 0)) for blob, (low, high) in ranges.items()}
