"""The SDN paper's Figs. 2 to 4, drawn from stored results."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from tools.experiments.sdn.paper import ADAM, COMPARED_NORMALISERS, STAGES
from tools.experiments.sdn.results import DatasetResult
from tools.experiments.sdn.tables import SCHEDULE_LABELS, STEP_LABELS
from tools.reporting.markdown import NORMALISER_NAMES
from tools.reporting.plots import Plot, create_figure, plot_ced_curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLES = {
    "stage1": {"color": "#e69f00", "linestyle": ":"},
    "stage2": {"color": "#009e73", "linestyle": "--"},
    "stage3": {"color": "#0072b2"},
    ADAM: {"color": "#333333", "linestyle": "-."},
}


def _draw_losses(result: DatasetResult) -> "Figure":
    figure = create_figure(9, 3.2)
    panels = figure.subplots(1, len(STAGES), sharey=True)
    for axes, stage, policy in zip(panels, STAGES, ("fixed", "step", "inv"), strict=True):
        loss = result["runs"][stage]["loss"]
        axes.plot([*map(int, loss)], [*loss.values()], marker=".", color=_STYLES[stage]["color"])
        axes.set(title=f"{STEP_LABELS[stage]}: {policy}", xlabel="iteration", xlim=(0, None))
        axes.locator_params(axis="x", nbins=4)
        axes.grid(alpha=0.3)
    panels[0].set(ylabel="loss, in crop pixels", ylim=(0, None))
    figure.suptitle("Fig. 2. Training loss on Helen, averaged between snapshots")
    return figure


def _draw_ced_curves(result: DatasetResult, *, labels: Mapping[str, str], title: str) -> "Figure":
    figure = create_figure(9, 3.8)
    styles = {label: _STYLES[step] for step, label in labels.items()}
    for axes, normaliser in zip(figure.subplots(1, 2, sharey=True), COMPARED_NORMALISERS, strict=True):
        curves = {label: result["runs"][step]["percent_within"][normaliser] for step, label in labels.items()}
        plot_ced_curves(
            axes, result["curve_errors"], curves, x_label=f"{NORMALISER_NAMES[normaliser]} NME, %", styles=styles
        )
    figure.suptitle(title)
    return figure


PLOTS = {
    "fig2": Plot("helen", _draw_losses, "Fig. 2: training loss by stage"),
    "fig3": Plot(
        "helen",
        partial(_draw_ced_curves, labels=STEP_LABELS, title="Fig. 3. CED curves on Helen's test set, by stage"),
        "Fig. 3: CED curves by stage",
    ),
    "fig4": Plot(
        "300w",
        partial(_draw_ced_curves, labels=SCHEDULE_LABELS, title="Fig. 4. CED curves on 300-W's common set"),
        "Fig. 4: CED curves on 300-W's common set",
    ),
}
