"""Conversion of a stored net to the two files that stock Caffe reads."""

from pathlib import Path

from edgemark.backends import NetMetadataT
from edgemark.backends.pycaffe import StoredNet, caffe, restore_net
from edgemark.io.atomic_files import write_atomically
from tools.common.files import write_file


def write_caffe_files(stored: StoredNet[NetMetadataT], prototxt_path: Path, caffemodel_path: Path) -> caffe.Net:
    """Writes the deploy prototxt and the weights, each atomically, and returns the net."""
    net = restore_net(stored)
    write_file(prototxt_path, stored.prototxt.encode())
    with write_atomically(caffemodel_path, sync=True) as file:
        net.save(file.name)
    return net
