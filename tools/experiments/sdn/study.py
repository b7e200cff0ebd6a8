"""`make sdn-study`: compares, on validation data, the options that the SDN paper leaves open."""

from collections.abc import Mapping

from data_prep.datasets.registry import W300
from tools.common.results import describe_model, write_result
from tools.common.workspace import Workspace
from tools.engine.experiment import Experiment
from tools.engine.recipe import Recipe
from tools.engine.run_directory import read_run_state
from tools.evaluation.aggregation import estimate_mean
from tools.evaluation.protocols import compute_validation_nme, load_regressor
from tools.experiments.sdn.paper import STUDY_RESULT
from tools.experiments.sdn.results import StudyResult, TrialScores
from tools.experiments.sdn.tables import format_study
from tools.experiments.sdn.trials import create_questions

_PROTOCOL = "One pass on 300-W's validation split, inter-ocular error. Differences are from the first answer."


def create_study(workspace: Workspace) -> Experiment[StudyResult]:
    """Creates the experiment that scores every trial."""
    questions = create_questions(workspace)

    def measure() -> StudyResult:
        scores = {text: _compare_trials(trials, workspace) for text, trials in questions.items()}
        result: StudyResult = {"protocol": _PROTOCOL, "questions": scores}
        write_result(workspace.results_directory, STUDY_RESULT, result)
        return result

    runs = {trial.name: trial for trials in questions.values() for trial in trials.values()}
    return Experiment(
        required_runs=[*runs.values()], measure=measure, render=lambda result: print(format_study(result))
    )


def _compare_trials(trials: Mapping[str, Recipe], workspace: Workspace) -> dict[str, TrialScores]:
    scores: dict[str, TrialScores] = {}
    errors = []
    for label, trial in trials.items():
        regressor = load_regressor(model := workspace.require_model(trial.name))
        errors.append(compute_validation_nme(W300, regressor, workspace.data_directory, passes=1))
        scores[label] = {
            "model": describe_model(model, regressor.metadata),
            "records": read_run_state(model.parent)["store"]["count"],
            "validation": estimate_mean(errors[-1]),
            "difference": estimate_mean(errors[-1] - errors[0]),
        }
    return scores
