"""300W-LP and 300W-LPA as LMDBs: each face's grid of rotations, subsampled to the counts of EEMD's Table 2.

The records are PosedSamples. Only views with a positive yaw are stored, as the samplers flip them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data_prep.datasets.annotations import LabelledFace, read_grey_image
from data_prep.formats.lmdb_dataset import Record, build_lmdb_if_stale
from data_prep.formats.lmdb_metadata import LmdbMetadata
from data_prep.parallel import map_in_processes
from data_prep.profiling.depth_image import FACE_WIDTH, create_depth_image, get_head_pose
from data_prep.profiling.morphable_model import MorphableModel
from data_prep.profiling.renderer import VIEW_SIZE, render_view
from edgemark.arrays import FloatArray
from edgemark.geometry.head_pose import Pose
from edgemark.markups.builtin import IBUG68

RENDERER_VERSION = 2  # increment it when the images or their metadata change, so that the LMDBs are rebuilt
_STEP_DEGREES = 5
PITCHES = {"lp": (0,), "lpa": range(-20, 21, _STEP_DEGREES)}
YAW_EDGES = (15, 45, 70)
# The rows are positive and negative pitch. The columns go from frontal to profile, on one side.
PAPER_COUNTS = np.array([[9891, 16580, 14319, 10782], [9305, 13870, 12751, 9719]])
PAPER_FACE_COUNT = 3148
FLIP_MULTIPLICITY = np.array([2, 1, 1, 1])  # a frontal view and its flip both count in the first column


def get_table_indices(pose: Pose) -> tuple[int, int]:
    """Returns the pose's row and column in PAPER_COUNTS."""
    return int(pose.pitch < 0), int(np.searchsorted(YAW_EDGES, abs(pose.yaw)))


def get_rotation_grid(pose: Pose, pitches: Sequence[int]) -> NDArray[np.intp]:
    """Returns one row per candidate view: the yaw and pitch to add to `pose`, then the view's `get_table_indices`."""
    rotation, grid = pose.to_rotation_matrix(), []
    for yaw in range(0, max(int(90 - pose.yaw), 0) + 1, _STEP_DEGREES):
        for pitch in sorted(pitches, key=abs):
            view_pose = Pose.from_rotation_matrix(Pose(yaw, pitch).to_rotation_matrix() @ rotation)
            grid.append((yaw, pitch, *get_table_indices(view_pose)))
    return np.array(grid)


def sample_rotations(grids: Sequence[NDArray[np.intp]]) -> list[FloatArray]:
    """Selects, from each face's grid, rows of the yaw and pitch to add. The first row is always the unrotated photo."""
    face_indices = np.repeat(np.arange(len(grids)), [*map(len, grids)])
    yaws, pitches, rows, columns = np.concatenate(grids).T
    quotas = np.rint(PAPER_COUNTS / FLIP_MULTIPLICITY * len(grids) / PAPER_FACE_COUNT).astype(int)
    is_unrotated = (yaws == 0) & (pitches == 0)
    order = np.argsort(np.where(is_unrotated, -1, np.random.default_rng(0).random(len(face_indices))))
    is_selected = is_unrotated.copy()
    for (row, column), quota in np.ndenumerate(quotas):
        is_selected[order[(rows[order] == row) & (columns[order] == column)][:quota]] = True
    face_starts = np.flatnonzero(np.diff(face_indices[is_selected])) + 1
    return np.split(np.column_stack([yaws, pitches])[is_selected], face_starts)


def build_profiled_view_lmdb(
    model: MorphableModel, faces: Sequence[LabelledFace], pitches: Sequence[int], path: Path
) -> None:
    """Renders and stores the views. The metadata's `photo_indices` lists the records that are unrotated photos."""
    unrotated_indices: list[int] = []

    def generate_records() -> Iterator[Record]:
        rotations = sample_rotations([*map_in_processes(partial(_create_grid_factory, model, pitches), faces)])
        unrotated_indices.extend(np.flatnonzero(~np.concatenate(rotations).any(axis=1)).tolist())
        for records in map_in_processes(partial(_create_renderer, model), zip(faces, rotations, strict=True)):
            yield from records

    metadata = LmdbMetadata(
        markup=IBUG68.name,
        faces=len(faces),
        size=VIEW_SIZE,
        face_width=FACE_WIDTH,
        pitches=[*pitches],
        renderer=RENDERER_VERSION,
    )
    sources = [model.neutral, model.offsets, *(source for face in faces for source in (face.image, face.points))]
    build_lmdb_if_stale(
        path, generate_records(), metadata, sources, get_derived_metadata=lambda: {"photo_indices": unrotated_indices}
    )


def _create_grid_factory(model: MorphableModel, pitches: Sequence[int]) -> Callable[[LabelledFace], NDArray[np.intp]]:
    return lambda face: get_rotation_grid(get_head_pose(model, face.points), pitches)


def _create_renderer(model: MorphableModel) -> Callable[[tuple[LabelledFace, FloatArray]], list[Record]]:
    def render_records(face_and_rotations: tuple[LabelledFace, FloatArray]) -> list[Record]:
        face, rotations = face_and_rotations
        depth_image = create_depth_image(model, read_grey_image(face.image), face.points)
        return [render_view(depth_image, yaw=yaw, pitch=pitch).to_record() for yaw, pitch in rotations.tolist()]

    return render_records
