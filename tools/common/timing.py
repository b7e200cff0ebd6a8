"""Timing of calls. The baselines' interpreter imports this too, so it uses only the standard library."""

import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

KeyT = TypeVar("KeyT")
Trial = Callable[[], list[float]]  # returns times, in milliseconds
_TRIAL_MILLISECONDS = 120
_ROUND_COUNT = 7


def time_trial(call: Callable[[], object]) -> list[float]:
    """Makes one warm-up call, then repeats it for the length of a trial, and returns each call's milliseconds."""
    call()
    times: list[float] = []
    while sum(times) < _TRIAL_MILLISECONDS:
        start = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - start))
    return times


def run_interleaved_trials(trials: Mapping[KeyT, Trial]) -> dict[KeyT, float]:
    """Runs the trials in rounds, so that drift in speed affects all alike, and returns the medians of the medians."""
    rounds = [{key: statistics.median(trial()) for key, trial in trials.items()} for _ in range(_ROUND_COUNT)]
    return {key: round(statistics.median(medians[key] for medians in rounds), 3) for key in trials}


def measure_median_times(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Returns each call's median time, in milliseconds, over interleaved trials."""
    return run_interleaved_trials({name: partial(time_trial, call) for name, call in calls.items()})
