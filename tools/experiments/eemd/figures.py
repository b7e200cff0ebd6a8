"""The EEMD paper's Figs. 6, 7, 9 and 10, drawn from stored results."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from tools.experiments.eemd import paper
from tools.experiments.eemd.cascades import CED_CASCADES
from tools.experiments.eemd.results import DropoutResult, ScoresResult
from tools.experiments.eemd.tasks import ERROR
from tools.reporting.plots import Plot, create_figure, plot_ced_curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _draw_learning_curves(placements: Mapping[str, str], title: str, result: DropoutResult) -> "Figure":
    figure = create_figure(9, 4.2)
    axes = figure.subplots()
    for label, placement in placements.items():
        curve = result["placements"][placement]["curve"]
        iterations = [point["iteration"] for point in curve]
        (line,) = axes.plot(iterations, [point[ERROR] for point in curve], marker=".", label=label)
        axes.plot(iterations, [point["training_error"] for point in curve], linestyle=":", color=line.get_color())
    title += f", on MTFL\nBudget: {result['budget']}" + ", with a quarter of the channels" * result["shared_trunks"]
    axes.set(title=title, xlabel="iteration", ylabel="NME, % of the five points' bounding box")
    axes.grid(alpha=0.3)
    axes.legend(title="solid: validation; dotted: training", ncols=2)
    return figure


def _draw_ced_curves(dataset_name: str, x_label: str, title: str, result: ScoresResult) -> "Figure":
    figure = create_figure(6, 4.2)
    curves = {
        f"{spec.class_count} classes": result["rows"][spec.name]["percent_within"][dataset_name]
        for spec in CED_CASCADES
    }
    plot_ced_curves(figure.subplots(subplot_kw={"title": title}), result["curve_errors"], curves, x_label=x_label)
    return figure


PLOTS = {
    "fig6": Plot(
        "dropout",
        partial(_draw_learning_curves, {name: name for name in paper.FIG_6}, "Fig. 6. The number of dropout layers"),
        "Fig. 6: NME by the number of dropout layers",
    ),
    "fig7": Plot(
        "dropout",
        partial(_draw_learning_curves, paper.FIG_7, "Fig. 7. The position of one dropout layer"),
        "Fig. 7: NME by the position of one dropout layer",
    ),
    "fig9": Plot(
        "table4",
        partial(_draw_ced_curves, "300w", "inter-ocular NME, %", "Fig. 9. CED curves on 300-W's full set"),
        "Fig. 9: CED curves on 300-W",
    ),
    "fig10": Plot(
        "table4",
        partial(_draw_ced_curves, "aflw", "NME, % of the box", "Fig. 10. CED curves on AFLW"),
        "Fig. 10: CED curves on AFLW",
    ),
}
