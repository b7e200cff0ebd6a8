"""Tests each of the paper's claims by a paired comparison."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from edgemark.arrays import FloatArray
from tools.common.workspace import Workspace
from tools.engine.recipe import Recipe
from tools.engine.run_directory import CurvePoint, read_run_state
from tools.evaluation.aggregation import estimate_mean
from tools.experiments.eemd.cascades import ABLATIONS, BUNDLED_CASCADE, FINETUNED, WITHOUT_WINDOWS, CascadeSpec
from tools.experiments.eemd.lmdbs import MTFL
from tools.experiments.eemd.measure import CascadeEvaluator
from tools.experiments.eemd.recipes import EemdRecipes
from tools.experiments.eemd.results import ClaimScores, Gain
from tools.experiments.eemd.tasks import ERROR, compute_record_nme

_CONVERGENCE_TOLERANCE = 0.03  # the fraction by which the validation error may fall in the last fifth of a run


class Claim(NamedTuple):
    """The claim that `treatment` has a lower NME than `control`."""

    treatment: CascadeSpec
    control: CascadeSpec
    description: str  # of the two sides
    has_second_seed: bool = False  # for the closest comparisons

    def list_pairs(self) -> list[tuple[CascadeSpec, CascadeSpec]]:
        """Returns the treatment and the control for each seed."""
        second = [(self.treatment.with_second_seed(), self.control.with_second_seed())] if self.has_second_seed else []
        return [(self.treatment, self.control), *second]


def _compare_ablations(treatment: str, control: str, *, has_second_seed: bool = False) -> Claim:
    return Claim(ABLATIONS[treatment], ABLATIONS[control], f"{treatment} / {control}", has_second_seed)


_CLAIMS = {
    "Contours help": _compare_ablations("No shape loss", "Image only"),
    "The shape loss helps": _compare_ablations("Image and contour", "No shape loss", has_second_seed=True),
    "Local windows help": Claim(BUNDLED_CASCADE, WITHOUT_WINDOWS, "14 classes, with / without"),
    "Pitch data helps": _compare_ablations("Image and contour", "No pitch data", has_second_seed=True),
    "More classes help": Claim(FINETUNED[1], FINETUNED[0], "14 / 3 classes, fine-tuned"),
}
_DROPOUT_CLAIM = "Dropout belongs after convolutions"
_DROPOUT_PAIR = ("2-Dp", "1-Dp-fc")  # the paper's best placements after convolutions and after fully connected layers
CLAIM_CASCADES = [spec for claim in _CLAIMS.values() for pair in claim.list_pairs() for spec in pair]


def list_dropout_runs(recipes: EemdRecipes) -> list[Recipe]:
    """Returns the runs of the dropout claim: the treatment with each seed, then the control with each seed."""
    return [recipes.get_dropout_run(name, second_seed=second) for name in _DROPOUT_PAIR for second in (False, True)]


def evaluate_claims(evaluator: CascadeEvaluator) -> dict[str, ClaimScores]:
    """Measures the gain that each claim predicts, from the finished runs of CLAIM_CASCADES and `list_dropout_runs`."""
    scores = {text: _evaluate_claim(claim, evaluator) for text, claim in _CLAIMS.items()}
    return {**scores, _DROPOUT_CLAIM: _evaluate_dropout_claim(evaluator.recipes)}


def _evaluate_claim(claim: Claim, evaluator: CascadeEvaluator) -> ClaimScores:
    recipes = evaluator.recipes
    differences: dict[str, list[list[FloatArray]]] = defaultdict(list)
    unshared_runs: set[str] = set()
    for pair in claim.list_pairs():
        treatment_errors, control_errors = map(evaluator.compute_grouped_nme, pair)
        for name in treatment_errors:
            differences[name].append([*map(np.subtract, control_errors[name], treatment_errors[name])])
        treatment_runs, control_runs = (
            {run.name for nets in spec.get_nets(recipes).values() for run in nets.values()} for spec in pair
        )
        unshared_runs |= treatment_runs ^ control_runs
    return {
        "compared": claim.description,
        "gains": {name: summarise_gain(by_seed) for name, by_seed in differences.items()},
        "still_falling": _list_unconverged(unshared_runs, recipes.workspace),
    }


def _evaluate_dropout_claim(recipes: EemdRecipes) -> ClaimScores:
    names, lmdb = [run.name for run in list_dropout_runs(recipes)], recipes.get_mtfl_validation_lmdb().open()
    errors = np.array([compute_record_nme(recipes.workspace.require_model(name), lmdb) for name in names])
    treatment_errors, control_errors = np.split(errors, 2)
    return {
        "compared": " / ".join(_DROPOUT_PAIR),
        "gains": {MTFL: summarise_gain([[gains] for gains in control_errors - treatment_errors])},
        "still_falling": _list_unconverged(names, recipes.workspace),
    }


def _list_unconverged(run_names: Iterable[str], workspace: Workspace) -> list[str]:
    curves = {name: read_run_state(workspace.get_run_directory(name))["curve"] for name in run_names}
    return sorted(name for name, curve in curves.items() if not has_converged(curve))


def has_converged(curve: Sequence[CurvePoint]) -> bool:
    """Returns whether a run's lowest validation error stopped falling before the last fifth of its iterations."""
    earlier = [point[ERROR] for point in curve if point["iteration"] <= 0.8 * curve[-1]["iteration"]]
    return bool(earlier) and min(point[ERROR] for point in curve) >= (1 - _CONVERGENCE_TOLERANCE) * min(earlier)


def summarise_gain(differences: Sequence[Sequence[FloatArray]]) -> Gain:
    """Returns the gain averaged over the seeds, with its interval over the faces, and the gain of each seed.

    `differences` holds per-face gains by seed and then by group. A gain is the unweighted mean of the groups' means.
    """
    averaged = [np.mean(group, axis=0) for group in zip(*differences, strict=True)]
    by_seed = [round(float(np.mean([group.mean() for group in groups])), 3) for groups in differences]
    return {**estimate_mean(*averaged), "by_seed": by_seed}


def get_claim_verdict(gain: Gain, *, is_converged: bool) -> str:
    """Returns a claim's verdict. An effect is clear if its interval excludes zero and all seeds agree on its sign."""
    if not is_converged:
        return "inconclusive"
    values = [*gain["interval"], *gain.get("by_seed", ())]
    return "held" if min(values) > 0 else "failed" if max(values) < 0 else "no clear effect"
