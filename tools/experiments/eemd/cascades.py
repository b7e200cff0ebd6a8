"""The cascades in the paper's tables: the runs that each consists of, and its model file."""

from pathlib import Path
from typing import NamedTuple

from data_prep.samplers.pose import CROP_MARGIN, CROP_SIZE
from edgemark.backends.pycaffe import read_stored_net
from edgemark.io.model_metadata import EemdMetadata, MdnMetadata
from edgemark.markups.pose_bins import list_pose_bins
from edgemark.models.contours import get_local_windows
from tools.common.workspace import Workspace
from tools.engine.recipe import Recipe
from tools.engine.run_directory import read_run_state
from tools.experiments.eemd import paper
from tools.experiments.eemd.recipes import DEFAULT_VARIANT, EemdRecipes, Variant
from tools.export.onnx_export import write_model_archive


class CascadeSpec(NamedTuple):
    """One cascade: a pose classifier, and a CDN and an MDN for each pose bin."""

    source: str  # of the training views: "lp" or "lpa"
    class_count: int
    variant: Variant | None = None
    local_windows: bool = True
    finetuned: bool = False  # each class trains every layer of the shared MDN, not only those after fc4

    @property
    def name(self) -> str:
        """The cascade's key in results, such as "lpa-14-no_windows"."""
        suffixes = [self.variant.name] if self.variant else [] if self.local_windows else ["no_windows"]
        return "-".join([self.source, str(self.class_count), *suffixes, *["finetuned"] * self.finetuned])

    def with_second_seed(self) -> "CascadeSpec":
        """Returns the same cascade with MDNs that train from another seed."""
        return self._replace(variant=(self.variant or DEFAULT_VARIANT).with_second_seed())

    def get_path(self, workspace: Workspace) -> Path:
        """Returns the path of the cascade's model file."""
        return workspace.output_directory / "eemd" / f"eemd-{self.name}.zip"

    def get_nets(self, recipes: EemdRecipes) -> dict[str, dict[str, Recipe]]:
        """Returns the runs of the CDNs and MDNs, by the pose bin's name and then by the net's kind."""
        return {
            pose_bin.name: recipes.get_bin_nets(self.source, pose_bin, variant=self.variant, finetuned=self.finetuned)
            for pose_bin in list_pose_bins(self.class_count)
        }

    def list_runs(self, recipes: EemdRecipes) -> list[Recipe]:
        """Returns the runs whose models the cascade holds, starting with the classifier's."""
        bin_runs = [run for nets in self.get_nets(recipes).values() for run in nets.values()]
        return [recipes.get_classifier(self.class_count), *bin_runs]


TABLE_4 = [CascadeSpec(*key) for key in paper.TABLE_4]
BUNDLED_CASCADE, THREE_CLASSES = CascadeSpec(*paper.BUNDLED_ROW), CascadeSpec("lpa", 3)
FINETUNED = THREE_CLASSES._replace(finetuned=True), BUNDLED_CASCADE._replace(finetuned=True)
WITHOUT_WINDOWS = BUNDLED_CASCADE._replace(local_windows=False)
TABLE_5 = (THREE_CLASSES, BUNDLED_CASCADE, WITHOUT_WINDOWS)
CED_CASCADES = (THREE_CLASSES, BUNDLED_CASCADE)  # in Figs. 9 and 10
# By stored label. They have three classes, as in the paper.
ABLATIONS = {
    "Image and contour": THREE_CLASSES._replace(variant=DEFAULT_VARIANT),
    "Image only": THREE_CLASSES._replace(variant=Variant(name="image", channels="image", shape_loss_scale=0)),
    "Contour only": THREE_CLASSES._replace(variant=Variant(name="contour", channels="contour")),
    "No shape loss": THREE_CLASSES._replace(variant=Variant(name="no_shape", shape_loss_scale=0)),
    "Four times the shape loss": THREE_CLASSES._replace(variant=Variant(name="more_shape", shape_loss_scale=4)),
    "No pitch data": THREE_CLASSES._replace(source="lp", variant=DEFAULT_VARIANT),
}


def write_cascade(spec: CascadeSpec, recipes: EemdRecipes) -> Path:
    """Packs the models of a cascade's finished runs into its model file, and returns the file's path."""
    models = {run.name: recipes.workspace.require_model(run.name) for run in spec.list_runs(recipes)}
    nets = spec.get_nets(recipes)
    # The cascade states the training record of its first MDN. Every net also keeps its record.
    first_mdn = read_stored_net(models[next(iter(nets.values()))[MdnMetadata.KIND].name]).metadata
    metadata = EemdMetadata(
        class_count=spec.class_count,
        size=CROP_SIZE,
        margin=CROP_MARGIN,
        local_windows={
            pose_bin.markup.name: [window.tolist() for window in get_local_windows(pose_bin.markup, CROP_SIZE)]
            for pose_bin in list_pose_bins(spec.class_count)
            if spec.local_windows
        },
        classifier=models[recipes.get_classifier(spec.class_count).name].name,
        nets={name: {kind: models[run.name].name for kind, run in runs.items()} for name, runs in nets.items()},
        curves={name: read_run_state(model.parent)["curve"] for name, model in models.items()},
        training={**first_mdn.training, "shared_trunks": recipes.shares_backbone},
        licence=first_mdn.licence,
    )
    write_model_archive(metadata, {model.name: model for model in models.values()}, spec.get_path(recipes.workspace))
    return spec.get_path(recipes.workspace)
