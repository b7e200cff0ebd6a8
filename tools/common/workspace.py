"""The directories that one budget's runs and experiments read and write."""

from dataclasses import dataclass
from pathlib import Path

from edgemark.errors import EdgemarkError

BUDGETS = ("smoke", "cpu", "gpu", "paper")


@dataclass(frozen=True)
class Workspace:
    """One budget's data directory, and the layout of its output directory, OUT/BUDGET."""

    budget: str
    data_directory: Path
    output_directory: Path
    writes_predictions: bool = False  # whether scoring also writes each face's prediction

    @property
    def results_directory(self) -> Path:
        """The directory of unpublished results."""
        return self.output_directory / "results"

    def get_run_directory(self, name: str) -> Path:
        """Returns the directory of the run `name`."""
        return self.output_directory / name

    def get_lmdb_path(self, name: str) -> Path:
        """Returns the path of the LMDB `name`."""
        return self.output_directory / "lmdb" / name

    def get_multi_stage_path(self, name: str) -> Path:
        """Returns the path of the multi-stage model `name`."""
        return self.output_directory / "chains" / f"{name}.zip"

    def get_model_path(self, name: str) -> Path:
        """Returns the path of the model file of the run `name`. The file exists once the run has finished."""
        return self.get_run_directory(name) / f"{name}.onnx"

    def require_model(self, name: str) -> Path:
        """Returns the model file of the run `name`, or raises EdgemarkError if the run has not finished."""
        if not (path := self.get_model_path(name)).exists():
            raise EdgemarkError(f"{path} does not exist; run `make {name} BUDGET={self.budget}`")
        return path
