"""Formatting of the Markdown tables that the terminal and the docs show."""

from collections.abc import Iterable, Sequence

from tools.common.results import Estimate

NORMALISER_NAMES = {"inter_ocular": "inter-ocular", "inter_pupil": "inter-pupil", "box": "box"}


def format_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Formats a Markdown table, without a final newline."""
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def format_milliseconds(value: float) -> str:
    """Formats a time with two decimals below 10, one below 100, and otherwise none."""
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def format_speedup(speedup: float, baseline: str | None = None) -> str:
    """Formats a ratio of speeds: 2.3 as "2.3x faster", and 0.14 as "7.1x slower", or "7.1x slower than BASELINE"."""
    factor = f"{max(speedup, 1 / speedup):.1f}"
    if factor == "1.0":
        return f"as fast as {baseline}" if baseline else "as fast"
    return f"{factor}x {'faster' if speedup > 1 else 'slower'}" + (f" than {baseline}" if baseline else "")


def format_estimate(estimate: Estimate, format_spec: str = ".2f") -> str:
    """Formats an estimate as "mean [low, high]"."""
    low, high = estimate["interval"]
    return f"{estimate['mean']:{format_spec}} [{low:{format_spec}}, {high:{format_spec}}]"


def get_target_verdict(*, is_met: bool) -> str:
    """Returns the verdict on a paper's figure that has only one definition, such as a time."""
    return "met" if is_met else "not met"


def get_reproduction_verdict(published_nme: float, formula_nme: float, inter_pupil_nme: float) -> str:
    """Compares a paper's NME with this project's, normalised by the paper's formula and by inter-pupil distance.

    The other methods in both papers' tables were scored by inter-pupil distance, so only that counts as reproduced.
    """
    if inter_pupil_nme <= published_nme:
        return "reproduced"
    return "met under the printed formula only" if formula_nme <= published_nme else "not met"
