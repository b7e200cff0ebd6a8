"""A Caffe net translated to PyTorch, as a baseline for `make bench-train`. No bundled model is trained with it."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn import functional

from edgemark.backends.pycaffe import Message, caffe, caffe_pb2
from edgemark.errors import EdgemarkError
from tools.nets.solver_config import SolverConfig


class TorchTrainer:
    """Starts from `net`'s weights, and calls its Python layers, so that those cost both frameworks the same."""

    def __init__(self, config: SolverConfig, net: caffe.Net, device: str, *, threads: int) -> None:
        torch.set_num_threads(threads)
        torch.backends.cudnn.benchmark = True
        self._net, self._device = net, device
        self._data_layer, *self._layers = (layer for layer in config.net.layer if layer.name in net.layer_dict)
        self._python_loss = self._layers.pop() if self._layers[-1].type == "Python" else None
        self._weights = {name: [self._to_tensor(blob.data) for blob in blobs] for name, blobs in net.params.items()}
        parameters = [
            weights.requires_grad_()
            for layer in self._layers
            if layer.type != "BatchNorm" and all(spec.lr_mult for spec in layer.param)
            for weights in self._weights.get(layer.name, ())
        ]
        solver = config.solver
        options = {"weight_decay": solver.weight_decay, "fused": True}
        self._optimiser = (
            torch.optim.Adam(parameters, solver.base_lr, (solver.momentum, solver.momentum2), **options)
            if solver.type == "Adam"
            else torch.optim.SGD(parameters, solver.base_lr, solver.momentum, **options)
        )

    def step(self) -> float:
        """Makes one update, and returns its loss."""
        net = self._net
        net.forward(end=self._data_layer.name)
        values = {name: self._to_tensor(net.blobs[name].data) for name in self._data_layer.top}
        for layer in self._layers:
            if layer.top:
                values[layer.top[0]] = self._apply_layer(layer, [values[name] for name in layer.bottom])
        self._optimiser.zero_grad()
        if self._python_loss:
            loss = self._backpropagate_python_loss(self._python_loss, values)
        else:
            values["loss"].backward()
            loss = values["loss"].item()
        self._optimiser.step()
        return loss

    def _backpropagate_python_loss(self, layer: Message, values: Mapping[str, torch.Tensor]) -> float:
        net, loss = self._net, layer.name
        # Caffe renames a blob that several layers read.
        blobs = [net.blobs[name] for name in net.bottom_names[loss]]
        bottoms = [(values[name], blob) for name, blob in zip(layer.bottom, blobs, strict=True)]
        for value, blob in bottoms:
            blob.data[...] = value.detach().cpu().numpy()
        net.forward(start=loss)
        net.backward(start=loss, end=loss)
        outputs = [(value, self._to_tensor(blob.diff)) for value, blob in bottoms if value.requires_grad]
        torch.autograd.backward(*zip(*outputs, strict=True))
        return float(net.blobs["loss"].data.item())

    def _to_tensor(self, values: np.ndarray) -> torch.Tensor:
        """Copies `values` to the device, in channels-last format, which is PyTorch's fastest."""
        layout = torch.channels_last if values.ndim == 4 else torch.preserve_format
        return torch.from_numpy(values).to(self._device, copy=True, memory_format=layout)

    def _apply_layer(self, layer: Message, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        x, weights = inputs[0], self._weights.get(layer.name, [])
        match layer.type:
            case "Convolution" | "Deconvolution":
                convolve = functional.conv2d if layer.type == "Convolution" else functional.conv_transpose2d
                settings = layer.convolution_param
                return convolve(x, *weights, stride=[*settings.stride, 1][0], padding=[*settings.pad, 0][0])
            case "InnerProduct":
                return functional.linear(x.flatten(1), *weights)
            case "BatchNorm":  # with the Scale that follows it
                (scale,) = (other for other in self._layers if other.type == "Scale" and other.bottom == layer.top)
                return functional.batch_norm(x, *weights[:2], *self._weights[scale.name], training=True)
            case "Scale":
                return x
            case "Pooling":
                pool = layer.pooling_param
                ceil_mode = pool.round_mode == caffe_pb2.PoolingParameter.CEIL
                return functional.max_pool2d(x, pool.kernel_size, pool.stride, ceil_mode=ceil_mode)
            case "ReLU":
                return x.relu_()
            case "TanH":
                return x.tanh_()
            case "Dropout":
                return functional.dropout(x, layer.dropout_param.dropout_ratio)
            case "Eltwise":
                is_product = layer.eltwise_param.operation == caffe_pb2.EltwiseParameter.PROD
                return x * inputs[1] if is_product else sum(inputs[1:], x)
            case "Tile":
                return x.repeat(1, layer.tile_param.tiles, 1, 1)
            case "BNLL":
                return functional.softplus(x)
            case "Reduction":
                return x.sum()
            case "Concat":
                return torch.cat(inputs, 1)
            case "Power":
                return x * layer.power_param.scale + layer.power_param.shift
            case "Reshape":
                return x.reshape(*layer.reshape_param.shape.dim)
            case "Softmax":
                return x.softmax(1)
        raise EdgemarkError(f"{layer.name}: the PyTorch baseline has no {layer.type} layer; add it to {__name__}")
