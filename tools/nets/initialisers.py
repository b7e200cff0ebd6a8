"""Weight initialisation that Caffe's fillers cannot express."""

import numpy as np

from edgemark.backends.pycaffe import Message, caffe

_GRID_OVERHANG = 0.1  # of the crop's side, beyond each edge: a point near an edge needs cells on both sides of it


def initialise_weights(definition: Message, net: caffe.Net) -> None:
    """Initialises the output of a TRAIN-phase landmark net. Any other net keeps its fillers' weights."""
    initialise_soft_argmax_grid(net)
    for layer in definition.layer:
        if (layer.name, layer.type) == ("points", "Power"):
            # The output biases start at the first batch's mean shape. Otherwise the SDN saturates half of its hidden
            # units to serve as biases.
            mean_shape, units = net.blobs["truth"].data.mean(axis=0), layer.power_param
            net.params[layer.bottom[0]][1].data[...] = (mean_shape - units.shift) / units.scale


def initialise_soft_argmax_grid(net: caffe.Net) -> None:
    """Sets the fixed weights of a heat-map net's "positions" layers to the cells' coordinates, in crop pixels."""
    for blobs in (blobs for name, blobs in net.params.items() if name.endswith("positions")):
        fractions = np.linspace(-_GRID_OVERHANG, 1 + _GRID_OVERHANG, net.blobs["maps"].width)
        coordinates = fractions * net.blobs["data"].width - 0.5
        blobs[0].data[...] = np.reshape(np.meshgrid(coordinates, coordinates), (2, -1))
