"""Every recipe and experiment, by make target. A new one is listed here, and named in the Makefile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tools.common.workspace import Workspace
from tools.engine.experiment import Experiment
from tools.engine.recipe import Recipe, include_dependencies
from tools.experiments import detector, landmarks
from tools.experiments.eemd import experiments as eemd_experiments
from tools.experiments.eemd import profiling
from tools.experiments.eemd.recipes import VGG16, EemdRecipes
from tools.experiments.multi_stage import experiments as multi_stage_experiments
from tools.experiments.multi_stage import recipes as multi_stage_recipes
from tools.experiments.sdn import experiments as sdn_experiments
from tools.experiments.sdn import recipes as sdn_recipes
from tools.experiments.sdn.study import create_study


@dataclass(frozen=True, kw_only=True)
class Registry:
    """The make targets that train or measure."""

    recipes: Mapping[str, Recipe]  # a target for one run
    experiments: Mapping[str, Sequence[Experiment[Any]]]  # a target for one experiment, or several in order


def create_registry(workspace: Workspace, *, device: str = "cpu", shares_backbone: bool = True) -> Registry:
    """Returns the targets of one workspace, without reading any data. `shares_backbone` is for EEMD."""
    sdn_runs, multi_stage_runs = sdn_recipes.create_recipes(workspace), multi_stage_recipes.create_recipes(workspace)
    eemd_recipes = EemdRecipes(workspace, device, shares_backbone=shares_backbone)
    eemd_runs = include_dependencies(eemd_experiments.list_recipes(eemd_recipes))
    sdn, eemd = sdn_experiments.create_experiments(workspace, device), eemd_experiments.create_experiments(eemd_recipes)

    def describe_eemd_runs() -> str:
        return "\n".join(name + " (finished)" * workspace.get_model_path(name).exists() for name in eemd_runs)

    experiments: dict[str, Experiment[Any]] = {
        **sdn,
        "sdn-study": create_study(workspace),
        **eemd,
        "eemd-runs": Experiment(measure=describe_eemd_runs, render=print),
        "eemd-train": _create_training_experiment(eemd_runs),
        "profiles": profiling.create_experiment(eemd_recipes.lmdbs),
        **multi_stage_experiments.create_experiments(workspace, multi_stage_runs),
    }
    for backbone in (VGG16, multi_stage_recipes.RESNET18):
        experiments[backbone.name] = Experiment(measure=partial(backbone.ensure_model, workspace), render=print)
    recipes = [
        *(*sdn_runs.values(), *experiments["sdn-study"].required_runs, *eemd_runs.values()),
        *(*multi_stage_runs.values(), *detector.create_recipes(workspace).values()),
        landmarks.create_heatmap_recipe(workspace),
    ]
    return Registry(
        recipes=include_dependencies(recipes),
        experiments={
            **{name: [experiment] for name, experiment in experiments.items()},
            "sdn": [_create_training_experiment(sdn_runs), *sdn.values()],
            "eemd": [*eemd.values()],
        },
    )


def _create_training_experiment(recipes: Mapping[str, Recipe]) -> Experiment[str]:
    return Experiment(
        required_runs=[*recipes.values()], measure=lambda: f"{len(recipes)} runs have finished", render=print
    )
