"""A head's pose. In 3D, x runs to the right, y down, and z towards the camera."""

import math
from typing import NamedTuple

import numpy as np

from edgemark.arrays import FloatArray


class Pose(NamedTuple):
    """Euler angles in degrees. They are applied in this order, which has no singularity in profile."""

    yaw: float  # rotates the nose towards the image's left
    pitch: float  # raises the nose, about the camera's horizontal axis
    roll: float = 0.0  # rotates the head clockwise in the image

    @classmethod
    def from_rotation_matrix(cls, rotation: FloatArray) -> "Pose":
        """Inverts `to_rotation_matrix`."""
        (_, y_axis_x, _), (_, y_axis_y, _), (x, y, z) = rotation.tolist()
        angles = math.atan2(x, z), math.atan2(y, math.hypot(x, z)), math.atan2(-y_axis_x, y_axis_y)
        return cls(*map(math.degrees, angles))

    def flip(self) -> "Pose":
        """Returns the pose in the horizontally flipped image."""
        return Pose(-self.yaw, self.pitch, -self.roll)

    def to_rotation_matrix(self) -> FloatArray:
        """Returns the 3x3 matrix that maps a frontal head's points to this pose."""
        rotation = np.eye(3)
        for degrees, axes in zip(self, ([0, 2], [1, 2], [0, 1]), strict=True):
            cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
            rotation[axes] = np.array([[cos, -sin], [sin, cos]]) @ rotation[axes]
        return rotation
