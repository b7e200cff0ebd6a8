"""The per-face predictions that PREDICTIONS=1 writes: one JSON file for each model and test set."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from data_prep.datasets.aflw import AflwFace
from data_prep.datasets.annotations import LabelledFace
from edgemark.arrays import FloatArray
from tools.common.files import write_file
from tools.common.results import compute_file_digest
from tools.common.workspace import Workspace
from tools.evaluation.aggregation import ErrorsBySubset
from tools.evaluation.data_digest import compute_data_digest
from tools.reporting.report_directory import ReportDirectory

FORMAT_VERSION = 1


class FacePrediction(TypedDict):
    """One labelled face. A face that the detector missed has None for its points and NME."""

    image: str  # the path relative to DATA, or the image's ID if the data set keeps all its images in one file
    points: list[list[float] | None] | None  # 0-based x and y; None for a point that a 39-point prediction lacks
    nme: dict[str, float | None]  # in percent, by normaliser


class PredictionFile(TypedDict):
    """The content of one file."""

    format_version: int
    model: str  # the model file's name
    model_sha256: str
    data_sha256: str  # as in a result's `test_data`
    faces: list[FacePrediction]


@dataclass(frozen=True)
class PredictionWriter:
    """Writes one model's predictions into OUT/BUDGET/predictions/`group`, if the workspace enables them."""

    workspace: Workspace
    group: str
    model: Path

    def write_faces(
        self,
        name: str,
        faces: Sequence[LabelledFace | AflwFace],
        points: Iterable[FloatArray | None],
        errors: Mapping[str, FloatArray],
    ) -> None:
        """Writes MODEL-`name`.json. `errors` has the per-face NMEs by normaliser, with infinity for a miss."""
        if not self.workspace.writes_predictions:
            return
        records = [
            FacePrediction(
                image=self._get_image_name(face),
                points=None if face_points is None else [*map(_serialise_point, face_points)],
                nme={
                    key: round(float(nme), 4) if math.isfinite(nme) else None
                    for key, nme in zip(errors, nmes, strict=True)
                },
            )
            for face, face_points, *nmes in zip(faces, points, *errors.values(), strict=True)
        ]
        content = PredictionFile(
            format_version=FORMAT_VERSION,
            model=self.model.name,
            model_sha256=compute_file_digest(self.model),
            data_sha256=compute_data_digest(faces),
            faces=records,
        )
        directory = ReportDirectory(self.workspace.output_directory / "predictions" / self.group)
        path = directory.announce_path(f"{self.model.stem}-{name}.json")
        write_file(path, f"{json.dumps(content, allow_nan=False)}\n".encode())

    def write_test_split(
        self, name: str, faces: Sequence[LabelledFace], points: FloatArray, errors: ErrorsBySubset
    ) -> None:
        """Calls `write_faces` with the NMEs that `compute_nme_by_subset` returned."""
        self.write_faces(name, faces, points, {normaliser: subsets["full"] for normaliser, subsets in errors.items()})

    def _get_image_name(self, face: LabelledFace | AflwFace) -> str:
        if isinstance(face, LabelledFace) and not isinstance(face.image, Path):
            return face.image_id
        return os.path.relpath(str(face.image), self.workspace.data_directory)


def _serialise_point(point: FloatArray) -> list[float] | None:
    return [round(float(coordinate), 3) for coordinate in point] if np.isfinite(point).all() else None
