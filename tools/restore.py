"""Converts each net of the model files back to a deploy prototxt and a .caffemodel, which stock Caffe reads."""

import argparse
import zipfile
from pathlib import Path

from edgemark.backends.pycaffe import read_stored_net
from edgemark.io.model_files import METADATA_FILE, NetFile
from tools.common.arguments import add_model_options, parse_model_paths
from tools.common.entry_point import run_main
from tools.export.caffe_files import write_caffe_files


def write_restored_net(net_file: NetFile, output_directory: Path) -> None:
    """Writes KIND/NAME.prototxt and KIND/NAME.caffemodel."""
    stored = read_stored_net(net_file)
    stem = output_directory / stored.metadata.KIND / net_file.stem  # the snapshots of different runs share a name
    write_caffe_files(stored, Path(f"{stem}.prototxt"), Path(f"{stem}.caffemodel"))
    print(f"wrote {stem}.prototxt and .caffemodel")


def list_nets(model_path: Path) -> list[NetFile]:
    """Returns the nets in a zip file, or else the model file itself."""
    if not zipfile.is_zipfile(model_path):
        return [model_path]
    return [member for member in zipfile.Path(model_path).iterdir() if member.name != METADATA_FILE]


def main() -> None:
    """Runs `make restore`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    add_model_options(parser)
    arguments = parser.parse_args()
    for model_path in parse_model_paths(arguments):
        for net_file in list_nets(model_path):
            write_restored_net(net_file, arguments.out)


if __name__ == "__main__":
    run_main(main)
