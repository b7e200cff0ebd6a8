"""The SDN paper's tables and figures, which are written into OUT/BUDGET/sdn."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from data_prep.datasets.annotations import read_grey_image
from data_prep.datasets.registry import LANDMARK_DATASETS, W300
from edgemark.arrays import ImageArray
from edgemark.geometry.boxes import get_bounding_box
from edgemark.transforms.roi import RotatedRoi
from tools.common.results import get_result_name, read_optional_result, read_result, write_result
from tools.common.workspace import Workspace
from tools.engine.experiment import Experiment, ResultT
from tools.evaluation.metrics import compute_nme
from tools.evaluation.protocols import load_regressor, predict_points, stack_target_points
from tools.experiments.sdn import paper, tables
from tools.experiments.sdn.figures import PLOTS
from tools.experiments.sdn.measure import evaluate_runs, measure_model_latency
from tools.experiments.sdn.recipes import create_recipes
from tools.experiments.sdn.results import DatasetResult, LatencyResult
from tools.reporting.contact_sheets import COLUMN_COUNT, draw_tile, write_contact_sheet, write_lmdb_contact_sheet
from tools.reporting.plots import save_plot
from tools.reporting.report_directory import ReportDirectory

_EXAMPLE_DATASETS = ("cofw", "300w")
_EXAMPLES_PER_DATASET = 2 * COLUMN_COUNT


def create_experiments(workspace: Workspace, device: str) -> dict[str, Experiment[Any]]:
    """Returns the experiments by make target, in the order in which `make sdn` runs them."""
    recipes, results_directory = create_recipes(workspace), workspace.results_directory
    report = ReportDirectory(workspace.output_directory / "sdn")
    read_test_faces = cache(lambda name: LANDMARK_DATASETS[name].read(workspace.data_directory, "test"))

    def create_experiment(
        dataset_names: Sequence[str], *, measure: Callable[[], ResultT], render: Callable[[ResultT], object]
    ) -> Experiment[ResultT]:
        return Experiment(
            required_runs=[recipes[paper.get_run_name(name, step)] for name in dataset_names for step in paper.STEPS],
            check_inputs=lambda: [*map(read_test_faces, dataset_names)],
            measure=measure,
            render=render,
        )

    @cache
    def evaluate_dataset(dataset_name: str) -> DatasetResult:
        name = paper.get_sdn_result_name(dataset_name)
        write_result(results_directory, name, evaluate_runs(LANDMARK_DATASETS[dataset_name], workspace))
        return read_result(name, DatasetResult, results_directory)  # a plot's digest covers the stored header

    def measure_latency(dataset_name: str, device: str) -> LatencyResult:
        model = workspace.require_model(paper.get_run_name(dataset_name, paper.ADAM))
        result = measure_model_latency(model, read_test_faces(dataset_name), device)
        write_result(results_directory, get_result_name(paper.SPEED_RESULT, device), result)
        return result

    def read_latency(device: str) -> LatencyResult | None:
        return read_optional_result(get_result_name(paper.SPEED_RESULT, device), LatencyResult, results_directory)

    def create_table(dataset_name: str) -> Experiment[tuple[DatasetResult, LatencyResult]]:
        """Reuses a stored latency, as the net is the same for every data set and other runs may occupy the CPUs."""
        return create_experiment(
            [dataset_name],
            measure=lambda: (
                evaluate_dataset(dataset_name),
                read_latency("cpu") or measure_latency(dataset_name, "cpu"),
            ),
            render=lambda results: report.write_text(
                f"table{paper.TABLES[dataset_name].number}.md",
                f"{tables.format_comparison(*results)}\n\n{tables.format_gains(results[:1])}",
            ),
        )

    def create_plot(name: str) -> Experiment[DatasetResult]:
        return create_experiment(
            [PLOTS[name].source],
            measure=lambda: evaluate_dataset(PLOTS[name].source),
            render=lambda result: save_plot(PLOTS[name].draw(result), result, report.announce_path(f"{name}.png")),
        )

    def render_crops(results: dict[str, DatasetResult]) -> None:
        counts = tables.format_crop_counts([*results.values()]), tables.format_hard_face_counts(results["helen"])
        report.write_text("crops.md", "\n\n".join(counts))
        for lmdb in (recipes[paper.get_run_name(name, stage)].lmdbs[0] for name in results for stage in paper.STAGES):
            write_lmdb_contact_sheet(lmdb.open(), report.announce_path(f"crops-{lmdb.path.name}.png"))

    return {
        "sdn-speed": create_experiment(
            [W300.name],
            measure=lambda: {
                "cpu": measure_latency(W300.name, "cpu"),
                "cuda": measure_latency(W300.name, "cuda") if device == "cuda" else read_latency("cuda"),
            },
            render=lambda latencies: report.write_text("speed.md", tables.format_latency(latencies)),
        ),
        **{f"sdn-table{table.number}": create_table(name) for name, table in paper.TABLES.items()},
        **{f"sdn-{name}": create_plot(name) for name in PLOTS},
        "sdn-fig5": create_experiment(
            _EXAMPLE_DATASETS,
            measure=lambda: [
                tile for name in _EXAMPLE_DATASETS for tile in _draw_examples(evaluate_dataset(name), workspace)
            ],
            render=lambda tiles: write_contact_sheet(tiles, report.announce_path("fig5.png")),
        ),
        "sdn-crops": create_experiment(
            [*paper.TABLES],
            measure=lambda: {name: evaluate_dataset(name) for name in paper.TABLES},
            render=render_crops,
        ),
    }


def _draw_examples(result: DatasetResult, workspace: Workspace) -> list[ImageArray]:
    """Draws the best run's predictions for test faces at evenly spaced ranks of NME, from lowest to highest."""
    dataset = LANDMARK_DATASETS[result["face_set"]]
    regressor = load_regressor(workspace.require_model(paper.get_run_name(dataset.name, result["best"])))
    faces = dataset.read(workspace.data_directory, "test")
    points, target = predict_points(regressor, faces, passes=1), stack_target_points(faces)
    errors = compute_nme(points, target, dataset.markup.compute_normaliser(target, "inter_ocular"))
    tiles = []
    for index in errors.argsort()[np.linspace(0, len(faces) - 1, _EXAMPLES_PER_DATASET).round().astype(int)].tolist():
        roi, caption = (
            RotatedRoi.from_box(get_bounding_box(target[index]), 1.6),
            f"{dataset.title}: {errors[index]:.1f}%",
        )
        tiles.append(draw_tile(read_grey_image(faces[index].image), points[index], dataset.markup, roi, caption))
    return tiles
