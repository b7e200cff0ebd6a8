"""The runs and inputs that EEMD's experiments declare, without training any."""

import pytest

from edgemark import EdgemarkError
from edgemark.markups.pose_bins import ALL_POSES
from tools.common.workspace import Workspace
from tools.engine.recipe import include_dependencies
from tools.experiments.eemd.experiments import create_experiments, list_recipes
from tools.experiments.eemd.recipes import VGG16, EemdRecipes


def create_eemd_recipes(budget, directory):
    return EemdRecipes(Workspace(budget, directory, directory), "cpu", shares_backbone=budget != "paper")


@pytest.mark.parametrize("budget", ["cpu", "gpu", "paper"])
def test_every_run_has_a_config_and_the_cdn_starts_from_vgg16(budget, tmp_path):
    recipes = create_eemd_recipes(budget, tmp_path)
    runs = include_dependencies(list_recipes(recipes))
    assert all(run.create_config().solver.max_iter >= 500 for run in runs.values())
    assert sum(name.endswith("-cdn") for name in runs) == (24 if budget == "paper" else 1)
    assert recipes.get_cdn("lpa", ALL_POSES).init_from is VGG16


@pytest.mark.parametrize(("budget", "expected_extra_runs"), [("cpu", set()), ("paper", {"yolov3"})])
def test_listed_recipes_are_those_that_the_experiments_require(budget, expected_extra_runs, tmp_path):
    recipes = create_eemd_recipes(budget, tmp_path)
    required = {run.name for experiment in create_experiments(recipes).values() for run in experiment.required_runs}
    assert required == {run.name for run in list_recipes(recipes)} | expected_extra_runs


@pytest.mark.parametrize("target", ["eemd-table4", "eemd-table5", "eemd-speed", "eemd-claims", "eemd-detectors"])
def test_check_inputs_reports_a_missing_dataset(target, tmp_path):
    experiment = create_experiments(create_eemd_recipes("cpu", tmp_path))[target]
    with pytest.raises(EdgemarkError, match=tmp_path.name):
        experiment.check_inputs()
