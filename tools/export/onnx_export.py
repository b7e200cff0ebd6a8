"""Export of Caffe nets to ONNX files, and to zip files of several nets."""

import zipfile
from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
import onnx
from google.protobuf import text_format
from onnx import helper

from edgemark.backends.pycaffe import Message, build_net, caffe, caffe_pb2
from edgemark.errors import EdgemarkError
from edgemark.io.model_files import METADATA_FILE, METADATA_KEY, PROTOTXT_KEY, NetFile
from edgemark.io.model_metadata import DetectorMetadata, ModelMetadata, NetMetadata, serialise_metadata
from tools.common.files import write_file
from tools.export.onnx_layers import LayerWriter, translate_layer

_OPSET = 17
_IR_VERSION = 8


def export_model(
    definition: Message,
    weights: Mapping[str, Sequence[np.ndarray]],
    metadata: NetMetadata,
    path: Path,
    translate: Callable[[LayerWriter], str] = translate_layer,
) -> None:
    """Writes the TEST phase of a NetParameter as an ONNX file, with `weights` by layer name.

    Raises:
        EdgemarkError: A layer or one of its parameters is not supported, or a weight is not finite.
    """
    deploy_net = get_deploy_net(definition)
    prototxt = text_format.MessageToString(deploy_net)
    shapes = {name: blob.data.shape for name, blob in build_net(prototxt).blobs.items()}

    value_names = {"data": "data"}  # by blob: Caffe's layers may work in place, but ONNX assigns each name once
    nodes, tensors = [], []
    for layer in deploy_net.layer[1:]:
        inputs = [value_names[name] for name in layer.bottom]
        input_rank = len(shapes[layer.bottom[0]]) if inputs else 0
        writer = LayerWriter(layer, weights.get(layer.name, []), inputs, input_rank)
        value_names[layer.top[0]] = translate(writer)
        nodes += writer.nodes
        tensors += writer.tensors
    nodes += [helper.make_node("Identity", [value_names[name]], [name]) for name in metadata.outputs]

    def describe_blob(name: str) -> onnx.ValueInfoProto:
        """The batch size is dynamic, and so are a detector's height and width."""
        channels, *extent = shapes[name][1:]
        if isinstance(metadata, DetectorMetadata):
            extent = [f"{name}_height", f"{name}_width"]
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", channels, *extent])

    outputs = [describe_blob(name) for name in metadata.outputs]
    graph = helper.make_graph(nodes, deploy_net.name or "net", [describe_blob("data")], outputs, tensors)
    model = helper.make_model(
        graph, producer_name="edgemark", ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)]
    )
    helper.set_model_props(model, {METADATA_KEY: serialise_metadata(metadata), PROTOTXT_KEY: prototxt})
    onnx.checker.check_model(model, full_check=True)
    write_file(path, model.SerializeToString())


def write_model_archive(metadata: ModelMetadata, nets: Mapping[str, NetFile], path: Path) -> None:
    """Writes a zip file of `nets`, by member name. The same metadata and nets give the same bytes."""
    with zipfile.ZipFile(content := BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(METADATA_FILE), serialise_metadata(metadata, indent=2))
        for name, file in nets.items():
            archive.writestr(zipfile.ZipInfo(name), file.read_bytes())
    write_file(path, content.getvalue())


def get_weights(net: caffe.Net) -> dict[str, list[np.ndarray]]:
    """Returns each layer's parameter blobs, without copying them."""
    return {layer: [blob.data for blob in blobs] for layer, blobs in net.params.items()}


def get_deploy_net(definition: Message) -> Message:
    """Returns the layers that Caffe keeps for the TEST phase at level 0 with no stages, without their rules."""

    def matches_state(rule: Message) -> bool:
        phase = rule.phase if rule.HasField("phase") else caffe.TEST
        return bool(phase == caffe.TEST and not rule.stage and rule.min_level <= 0 <= rule.max_level)

    deploy_net = caffe_pb2.NetParameter(name=definition.name)
    layers = deploy_net.layer
    for layer in definition.layer:
        if any(map(matches_state, layer.include)) if layer.include else not any(map(matches_state, layer.exclude)):
            layers.append(layer)
            layers[-1].ClearField("include")
            layers[-1].ClearField("exclude")
    if not layers or layers[0].type != "Input" or list(layers[0].top) != ["data"]:
        raise EdgemarkError(
            f'cannot export the net {definition.name!r}: its TEST phase must start with an Input layer with top "data"'
        )
    return deploy_net
