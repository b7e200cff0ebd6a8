"""The landmark data sets, behind one interface."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from data_prep.datasets import w300
from data_prep.datasets.annotations import LabelledFace
from data_prep.datasets.cofw import read_cofw
from edgemark.errors import EdgemarkError
from edgemark.markups.builtin import COFW29, IBUG68
from edgemark.markups.markup import Markup


@dataclass(frozen=True, kw_only=True)
class LandmarkDataset:
    """A data set with training, validation and test splits in one markup."""

    name: str  # used in file names and make targets
    title: str
    markup: Markup
    reader: Callable[[Path, str], list[LabelledFace]]
    test_subsets: Mapping[str, Sequence[str]]  # for each published score, the subsets that it averages over
    has_label_centred_test_boxes: bool = False  # unlike a detector's, the boxes are centred on the labelled points

    def read(self, data_directory: Path, split: str) -> list[LabelledFace]:
        """Reads the split "train", "validation" or "test". An empty split is an EdgemarkError."""
        if not (faces := self.reader(data_directory, split)):
            raise EdgemarkError(
                f"{data_directory}: {self.title} has no face in its {split} split. `make data` says where to get it all"
            )
        return faces


COFW = LandmarkDataset(
    name="cofw",
    title="COFW",
    markup=COFW29,
    reader=read_cofw,
    test_subsets={"full": ("test",)},
    has_label_centred_test_boxes=True,
)
HELEN = LandmarkDataset(
    name="helen",
    title="Helen",
    markup=IBUG68,
    reader=partial(w300.read_300w, subsets=w300.HELEN),
    test_subsets={"full": w300.HELEN},
)
W300 = LandmarkDataset(
    name="300w",
    title="300-W",
    markup=IBUG68,
    reader=w300.read_300w,
    test_subsets={"common": w300.COMMON, "challenging": w300.CHALLENGING, "full": w300.COMMON + w300.CHALLENGING},
)
LANDMARK_DATASETS = {dataset.name: dataset for dataset in (COFW, HELEN, W300)}
