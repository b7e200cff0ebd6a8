"""Command-line options that several tools share."""

import argparse
from collections.abc import Callable
from pathlib import Path

from data_prep.synthetic.faces import ensure_synthetic_data
from edgemark.backends import DEVICES
from edgemark.io.model_files import BUNDLED_DETECTOR, BUNDLED_MODELS, DEFAULT_MODEL, resolve_model_path
from tools.common.workspace import BUDGETS, Workspace

_MAX_INT32 = 2**31 - 1  # Caffe's counters have 32 bits


def create_workspace_parser(description: str | None) -> argparse.ArgumentParser:
    """Returns a parser with the options that `parse_workspace` reads."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--budget", choices=BUDGETS, default="cpu")
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--out", type=Path, default=Path("out"))
    parser.add_argument("--predictions", choices=("0", "1"), default="0", help="1 writes each test face's prediction")
    return parser


def parse_workspace(arguments: argparse.Namespace) -> Workspace:
    """Returns the workspace of --budget, --data and --out. The smoke budget generates its own data."""
    directory, is_smoke = arguments.out / arguments.budget, arguments.budget == "smoke"
    data_directory = ensure_synthetic_data(directory / "data") if is_smoke else arguments.data.expanduser()
    return Workspace(arguments.budget, data_directory, directory, writes_predictions=arguments.predictions == "1")


def create_int_parser(minimum: int) -> Callable[[str], int]:
    """Returns an argparse type for a 32-bit integer of at least `minimum`."""

    def parse_integer(text: str) -> int:
        if not minimum <= int(text) <= _MAX_INT32:
            raise argparse.ArgumentTypeError(f"must be from {minimum} to {_MAX_INT32}, not {text}")
        return int(text)

    return parse_integer


def add_device_option(parser: argparse.ArgumentParser) -> None:
    """Adds --device."""
    parser.add_argument("--device", choices=DEVICES, default="cpu")


def add_results_option(parser: argparse.ArgumentParser) -> None:
    """Adds --results."""
    parser.add_argument("--results", type=Path, default=Path("results"), help="the directory of published results")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that `parse_model_paths` reads."""
    parser.add_argument("--model", help="a landmark model's name or file, instead of the default model")
    parser.add_argument("--detector", help="a detector's file, instead of the bundled detector")


def parse_model_paths(arguments: argparse.Namespace) -> tuple[Path, Path]:
    """Returns the files of the landmark model and of the detector."""
    return resolve_model_path(arguments.model or DEFAULT_MODEL), Path(arguments.detector or BUNDLED_DETECTOR)


def get_results_directory(arguments: argparse.Namespace, workspace: Workspace, is_published: bool) -> Path:
    """Returns --results if `is_published` and bundled models are measured on real data; otherwise the workspace's."""
    model, detector = parse_model_paths(arguments)
    is_bundled = model in BUNDLED_MODELS.values() and detector == BUNDLED_DETECTOR
    if is_published and is_bundled and workspace.budget != "smoke":
        return Path(arguments.results)
    return workspace.results_directory
