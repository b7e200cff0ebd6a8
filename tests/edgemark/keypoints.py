"""Reference keypoints of the astronaut: the centres of her eyes and the corners of her mouth."""

import numpy as np

ASTRONAUT_KEYPOINTS = np.array([[202, 100.6], [247.3, 103], [202.5, 139.3], [243.7, 140.6]])  # pseudo-labels
KEYPOINT_TOLERANCE = 3  # pixels: 5% of her inter-ocular distance, which is half the NME that counts as a failure


def get_keypoints(face):
    """Returns an ibug68 face's counterparts of ASTRONAUT_KEYPOINTS."""
    return np.array([face.points[36:42].mean(axis=0), face.points[42:48].mean(axis=0), *face.points[[48, 54]]])
