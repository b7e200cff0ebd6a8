"""The task of a single landmark net, and the run of the heat-map net on 300-W."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from data_prep.builders.landmark import build_landmark_lmdb
from data_prep.datasets.registry import W300, LandmarkDataset
from data_prep.formats.lmdb_dataset import LmdbDataset
from edgemark.backends.pycaffe import Message
from edgemark.io.model_metadata import LandmarkNetMetadata
from tools.common.workspace import Workspace
from tools.engine.recipe import LmdbSpec, Recipe, Schedule, Task, create_smoke_schedule
from tools.evaluation.protocols import compute_validation_nme, load_regressor
from tools.nets.solver_config import get_layer_params

ONE_PASS = "one_pass"
_HEATMAP_SCHEDULES = {
    "smoke": create_smoke_schedule(200),
    "paper": Schedule(batch_size=128, iterations=60_000, snapshot_count=6),
}


@dataclass(frozen=True, kw_only=True)
class LandmarkTask(Task):
    """A net that predicts a data set's landmarks, validated by its inter-ocular NME."""

    dataset: LandmarkDataset
    data_directory: Path

    def create_metadata(self, definition: Message, dataset: LmdbDataset) -> LandmarkNetMetadata:
        """Stored crops define the size and the margin. They include no refined ROIs, so their net runs one pass."""
        params = {**dataset.metadata, **get_layer_params(definition.layer[0])}
        return LandmarkNetMetadata(
            outputs=["points"],
            markup=dataset.metadata["markup"],
            size=params["size"],
            margin=params["margin"],
            contrast=params.get("contrast"),
            max_passes=1 if "margin" in dataset.metadata else 3,
            convergence_threshold=0.05,
        )

    def validate(self, model_path: Path) -> dict[str, float]:
        regressor = load_regressor(model_path)
        names = (ONE_PASS, "two_passes")[: regressor.nets[0].metadata.max_passes]
        return {
            name: float(compute_validation_nme(self.dataset, regressor, self.data_directory, passes=passes).mean())
            for passes, name in enumerate(names, 1)
        }


def create_face_lmdb(workspace: Workspace, dataset: LandmarkDataset) -> LmdbSpec:
    """Returns the LMDB of a data set's training faces, from which FaceData samples random crops."""
    build = partial(build_landmark_lmdb, workspace.data_directory, dataset=dataset)
    return LmdbSpec(path=workspace.get_lmdb_path(dataset.name), build=build)


def create_heatmap_recipe(workspace: Workspace) -> Recipe:
    """Returns the run of `make heatmap`."""
    return Recipe(
        name="heatmap",
        solver="heatmap",
        schedule=_HEATMAP_SCHEDULES.get(workspace.budget),
        task=LandmarkTask(dataset=W300, data_directory=workspace.data_directory),
        lmdbs=[create_face_lmdb(workspace, W300)],
        data_title=W300.title,
    )
