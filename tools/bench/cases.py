"""The inputs of the benchmark. The baselines' interpreter imports this too, so it uses only NumPy 1."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tools.common.timing import time_trial


class Case(NamedTuple):
    """A decoded image, (H, W, 3), and its face's box, for the stages that start from one."""

    rgb: np.ndarray
    box: np.ndarray


Stage = Callable[[Case], Sequence[Any]]  # returns a case's faces


def time_cases(stage: Stage, cases: Sequence[Case]) -> list[float]:
    """Runs one trial over all `cases`, and returns each repetition's milliseconds per case."""
    return [total / len(cases) for total in time_trial(lambda: [*map(stage, cases)])]


def save_cases(cases: Sequence[Case], path: Path) -> None:
    """Writes `cases` to an .npz file."""
    np.savez(path, *(case.rgb for case in cases), boxes=[case.box for case in cases])


def load_cases(path: str) -> list[Case]:
    """Reads the cases that `save_cases` wrote."""
    with np.load(path) as stored:
        return [Case(stored[f"arr_{index}"], box) for index, box in enumerate(stored["boxes"])]
