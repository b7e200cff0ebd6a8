"""Drawing and saving plots of results."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tools.common.files import write_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SOURCE_KEY = "Source"  # the PNG text chunk that holds the digest of the plotted result


class Plot(NamedTuple):
    """A figure that is drawn from one result."""

    source: str  # the result's name, without the paper's prefix
    draw: Callable[[Any], "Figure"]
    caption: str


def create_figure(width: float, height: float) -> "Figure":
    """Returns an empty figure of that size in inches."""
    from matplotlib.figure import Figure  # slow to import, and every training target imports this module

    return Figure(figsize=(width, height), layout="constrained")


def plot_ced_curves(
    axes: "Axes",
    thresholds: Sequence[float],
    curves: Mapping[str, Sequence[float]],
    *,
    x_label: str,
    styles: Mapping[str, Mapping[str, Any]] | None = None,
) -> None:
    """Plots CED curves, in percent. `curves` and `styles` are by label. Only a figure's first axes get a legend."""
    for label, percentages in curves.items():
        axes.plot(thresholds, percentages, label=label, **(styles[label] if styles else {}))
    axes.set(xlabel=x_label, xlim=(0, thresholds[-1]), ylim=(0, 101))
    axes.grid(alpha=0.3)
    if axes is axes.figure.axes[0]:
        axes.set(ylabel="faces at or below that NME, %")
        axes.legend(loc="lower right")


def compute_result_digest(result: Mapping[str, object]) -> str:
    """Returns the SHA-256 of a result's JSON."""
    return hashlib.sha256(json.dumps(result).encode()).hexdigest()


def save_plot(figure: "Figure", result: Mapping[str, object], path: Path) -> None:
    """Writes a PNG that holds the digest of `result`, so that a test can detect a stale plot on any Matplotlib."""
    figure.savefig(content := BytesIO(), format="png", dpi=100, metadata={SOURCE_KEY: compute_result_digest(result)})
    write_file(path, content.getvalue())
