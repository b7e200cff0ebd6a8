"""An experiment: the runs that it needs, what it measures on them, and how it presents the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tools.engine.recipe import Recipe

ResultT = TypeVar("ResultT")


@dataclass(frozen=True, kw_only=True)
class Experiment(Generic[ResultT]):
    """The scheduler calls `check_inputs`, finishes `required_runs`, then passes the result of `measure` to `render`."""

    required_runs: Sequence[Recipe] = ()
    check_inputs: Callable[[], object] = lambda: None  # raises for a missing data set, before hours of training
    measure: Callable[[], ResultT]
    render: Callable[[ResultT], object]
