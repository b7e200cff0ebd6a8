"""Makes a budget's finished models the bundled ones, and its experiments' results the published ones."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from edgemark.errors import EdgemarkError
from edgemark.io.model_files import BUNDLED_DETECTOR, WEIGHTS_DIRECTORY, read_archive_metadata
from tools.common.arguments import add_results_option, create_workspace_parser, parse_workspace
from tools.common.entry_point import run_main
from tools.common.files import write_file
from tools.common.results import ModelDescription, compute_file_digest, read_optional_result, read_result
from tools.common.workspace import Workspace
from tools.experiments.eemd.cascades import BUNDLED_CASCADE
from tools.experiments.multi_stage.recipes import STAGES
from tools.experiments.sdn import paper
from tools.experiments.sdn.results import DatasetResult


def list_copies(workspace: Workspace, published_directory: Path) -> list[tuple[Path, Path]]:
    """Returns the source and destination of each file to publish. Raises EdgemarkError if a result is stale."""
    results_directory = workspace.results_directory
    models = [workspace.get_model_path(BUNDLED_DETECTOR.stem), *map(workspace.get_multi_stage_path, STAGES)]
    copies = [(model, WEIGHTS_DIRECTORY / model.name) for model in models if model.exists()]
    cascade = BUNDLED_CASCADE.get_path(workspace)
    if cascade.exists() and read_archive_metadata(cascade).training["shared_trunks"]:  # otherwise it is too large
        copies.append((cascade, WEIGHTS_DIRECTORY / "eemd.zip"))
    for path in sorted([*results_directory.glob("sdn-*.json"), *results_directory.glob("eemd-*.json")]):
        for description in _walk_model_descriptions(read_result(path.stem, dict, results_directory)):
            model = _resolve_model_path(description["file"], workspace)
            if compute_file_digest(model) != description["sha256"]:
                raise EdgemarkError(f"{model} has changed since it was scored for {path}; measure it again")
        copies.append((path, published_directory / path.name))
    for dataset_name, bundled_name in paper.BUNDLED_NAMES.items():
        if result := read_optional_result(paper.get_sdn_result_name(dataset_name), DatasetResult, results_directory):
            best_model = workspace.require_model(paper.get_run_name(dataset_name, result["best"]))
            copies.append((best_model, WEIGHTS_DIRECTORY / f"{bundled_name}.onnx"))
    return copies


def _resolve_model_path(file_name: str, workspace: Workspace) -> Path:
    if file_name.endswith(".zip"):
        return BUNDLED_CASCADE.get_path(workspace).with_name(file_name)
    if file_name == BUNDLED_DETECTOR.name and not workspace.get_model_path(BUNDLED_DETECTOR.stem).exists():
        return BUNDLED_DETECTOR
    return workspace.require_model(Path(file_name).stem)


def _walk_model_descriptions(result: Mapping[str, Any]) -> Iterator[ModelDescription]:
    for key, value in result.items():
        if key == "model":
            yield value
        elif isinstance(value, dict):
            yield from _walk_model_descriptions(value)


def main() -> None:
    """Runs `make ship`."""
    parser = create_workspace_parser(__doc__)
    add_results_option(parser)
    arguments = parser.parse_args()
    if arguments.budget == "smoke":
        raise EdgemarkError("BUDGET=smoke trains on synthetic faces, so its models are never published; pass another")
    workspace = parse_workspace(arguments)
    if not (copies := list_copies(workspace, arguments.results)):
        raise EdgemarkError(
            f"{workspace.output_directory} holds no model or result to publish; `make help` lists the training targets"
        )
    for source, destination in copies:
        write_file(destination, source.read_bytes())
        print(f"published {source} as {destination}")
    print("Now update the scores and the docs: make eval bench report")


if __name__ == "__main__":
    run_main(main)
