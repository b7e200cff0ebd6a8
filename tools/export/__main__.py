"""Writes the bundled models, or those of --model and --detector, as a Caffe model zoo."""

import argparse
from pathlib import Path

from edgemark.io.model_files import BUNDLED_DETECTOR, BUNDLED_MODELS, resolve_model_path
from tools.common.arguments import add_model_options
from tools.common.entry_point import run_main
from tools.export.zoo import write_zoo


def main() -> None:
    """Runs `make export`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    add_model_options(parser)
    arguments = parser.parse_args()
    if arguments.model or arguments.detector:
        model_paths = [resolve_model_path(arguments.model)] if arguments.model else []
        write_zoo(model_paths, Path(arguments.detector) if arguments.detector else None, arguments.out)
    else:
        write_zoo(list(BUNDLED_MODELS.values()), BUNDLED_DETECTOR, arguments.out)


if __name__ == "__main__":
    run_main(main)
