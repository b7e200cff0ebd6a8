"""Generates prototxts that are too long and repetitive to write by hand."""

import json
from collections.abc import Mapping, Sequence

from edgemark.backends.pycaffe import Message, caffe

# isort: split
from google.protobuf import text_format

layers = caffe.layers
TRAIN_PHASE = {"phase": caffe.TRAIN}
FROZEN = [{"lr_mult": 0, "decay_mult": 0}]


class NetBuilder:
    """A NetSpec with our building blocks. Each `add` method returns the top of its last layer."""

    def __init__(self, negative_slope: float = 0.0) -> None:
        self._spec = caffe.NetSpec()
        self._relu_params = {"negative_slope": negative_slope} if negative_slope else {}

    def add(self, name: str, top: Message) -> Message:
        """Adds the layer that produces `top`."""
        self._spec[name] = top
        return top

    def add_data_layer(self, name: str, layer: str, tops: Sequence[str], params: Mapping[str, object]) -> list[Message]:
        """Adds the Python data layer `layer`, such as "scene_data.SceneData", and returns all its tops."""
        python_param = create_python_param(layer, params)
        blobs = layers.Python(name=name, ntop=len(tops), include=TRAIN_PHASE, python_param=python_param)
        return [*map(self.add, tops, blobs)]

    def add_conv_bn_relu(
        self, name: str, bottom: Message, channels: int, *, kernel: int = 3, stride: int = 1
    ) -> Message:
        """Adds a convolution, batch norm and a ReLU."""
        return self.add_relu(name, self.add_conv_bn(name, bottom, channels, kernel=kernel, stride=stride))

    def add_conv_bn(
        self, name: str, bottom: Message, channels: int, *, kernel: int = 3, stride: int = 1, kind: str = "Convolution"
    ) -> Message:
        """Adds a convolution or deconvolution, and batch norm with its Scale layer."""
        shape = {"num_output": channels, "kernel_size": kernel, "pad": (kernel - 1) // 2, "stride": stride}
        params = {**shape, "bias_term": False, "weight_filler": {"type": "msra"}}
        top = self.add(name, getattr(layers, kind)(bottom, convolution_param=params))
        top = self.add(f"{name}_bn", layers.BatchNorm(top, moving_average_fraction=0.99, in_place=True))
        return self.add(f"{name}_scale", layers.Scale(top, bias_term=True, param=[{"decay_mult": 0}] * 2))

    def add_relu(self, name: str, bottom: Message) -> Message:
        """Adds an in-place ReLU."""
        return self.add(f"{name}_relu", layers.ReLU(bottom, **self._relu_params, in_place=True))

    def format_prototxt(self, header: str, input_size: int) -> str:
        """Returns the net's text, with an Input layer that replaces the data layer in the TEST phase."""
        data_layer, *other_layers = self._spec.to_proto().layer
        shape = {"dim": [1, 1, input_size, input_size]}
        (input_layer,) = layers.Input(name="input", shape=shape, include={"phase": caffe.TEST}).to_proto().layer
        input_layer.top[0] = "data"
        lines = (
            text_format.MessageToString(layer, as_one_line=True) for layer in (data_layer, input_layer, *other_layers)
        )
        return header + "".join(f"layer {{ {line} }}\n" for line in lines)


def create_python_param(layer: str, params: Mapping[str, object] | None = None) -> dict[str, str]:
    """Returns the PythonParameter for `layer`, a module of pylayers and a class in it."""
    module, _, name = layer.partition(".")
    return {"module": f"pylayers.{module}", "layer": name, **({"param_str": json.dumps(params)} if params else {})}
