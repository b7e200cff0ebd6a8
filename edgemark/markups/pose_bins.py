"""EEMD's pose classes. A class and its flip are one *pose bin*, in whose crops the nose points to the left."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgemark.markups.builtin import IBUG68, MENPO39
from edgemark.markups.markup import Markup

PROFILE_YAW = 45
_MAX_YAW = 90
# By class count: the yaw edges, and whether pitch is split. The two-class scheme does not separate left from right.
_SCHEMES = {
    2: ((45,), False),
    3: ((45,), False),
    5: ((45, 70), False),
    6: ((45,), True),
    7: ((15, 45, 70), False),
    10: ((45, 70), True),
    14: ((15, 45, 70), True),
}
CLASS_COUNTS = tuple(_SCHEMES)


class PoseBin(NamedTuple):
    """A range of yaw in degrees, and a sign of pitch. A range that starts at 0 includes negative yaws."""

    min_yaw: int
    max_yaw: int
    pitch_sign: int = 0  # 1 for chin up, -1 for chin down, 0 for both

    @property
    def name(self) -> str:
        """The name in run names and metadata, such as "15to45up"."""
        return f"{self.min_yaw}to{self.max_yaw}{('', 'up', 'down')[self.pitch_sign]}"

    @property
    def markup(self) -> Markup:
        """The markup that the paper predicts for these poses."""
        return MENPO39 if self.min_yaw >= PROFILE_YAW else IBUG68

    def contains(self, yaw: ArrayLike, pitch: ArrayLike, margin_degrees: float = 0.0) -> NDArray[np.bool_]:
        """Tests poses against the bin widened by `margin_degrees` on every side. The last bin has no upper limit."""
        yaws = np.asarray(yaw) if self.min_yaw else np.abs(yaw)
        is_below_max = (yaws <= self.max_yaw + margin_degrees) | (self.max_yaw == _MAX_YAW)
        is_in_yaw_range = (yaws >= self.min_yaw - margin_degrees) & is_below_max
        return np.asarray(is_in_yaw_range & (self.pitch_sign * np.asarray(pitch) >= -margin_degrees))


ALL_POSES = PoseBin(0, _MAX_YAW)


class PoseClass(NamedTuple):
    """One output of the pose classifier. If `is_flipped`, the crop is flipped for the nets of `pose_bin`."""

    pose_bin: PoseBin
    is_flipped: bool

    @property
    def name(self) -> str:
        """The pose bin's name, after a minus sign if it is flipped."""
        return f"{'-' * self.is_flipped}{self.pose_bin.name}"


def list_pose_bins(class_count: int) -> list[PoseBin]:
    """Lists the pose bins of the scheme with `class_count` classes, from frontal to profile."""
    edges, splits_pitch = _SCHEMES[class_count]
    ranges = itertools.pairwise((0, *edges, _MAX_YAW))
    return [PoseBin(*yaws, pitch) for yaws in ranges for pitch in ((1, -1) if splits_pitch else (0,))]


def list_pose_classes(class_count: int) -> list[PoseClass]:
    """Lists the classes in the order of the classifier's outputs, from the nose pointing right to it pointing left."""
    pose_bins = list_pose_bins(class_count)
    flipped = [
        PoseClass(pose_bin, is_flipped=True) for pose_bin in reversed(pose_bins) if pose_bin.min_yaw and class_count > 2
    ]
    return [*flipped, *(PoseClass(pose_bin, is_flipped=False) for pose_bin in pose_bins)]


def get_class_index(class_count: int, yaw: float, pitch: float) -> int:
    """Returns the index in `list_pose_classes` of a pose, given in degrees."""
    pose_bin = next(pose_bin for pose_bin in list_pose_bins(class_count) if pose_bin.contains(abs(yaw), pitch))
    return list_pose_classes(class_count).index(PoseClass(pose_bin, yaw < 0 < pose_bin.min_yaw and class_count > 2))
