"""Records with a contour map, for the MDN and its heads.

In a contour map LMDB, a record is a PosedSample whose image is a crop stacked above its contour map. In a feature
LMDB, the image is the contour map alone, and the labels are one row: the MDN's fc4, then the PosedSample's labels.
"""

import numpy as np

from data_prep.formats.lmdb_dataset import Record
from data_prep.formats.posed_sample import PosedSample
from edgemark.arrays import FloatArray, ImageArray
from edgemark.markups.builtin import IBUG68
from edgemark.transforms.normalisation import normalise_face_crop


def create_mdn_input(crop: ImageArray, contour_map: ImageArray) -> FloatArray:
    """Stacks the normalised crop and its contour map, scaled to [0, 1], as (2, H, W)."""
    return np.concatenate([normalise_face_crop(crop), contour_map[None] * np.float32(1 / 255)])


def parse_feature_record(record: Record) -> tuple[FloatArray, PosedSample]:
    """Returns a feature record's fc4 vector, and a sample whose image is the contour map."""
    features, labels = np.split(record.labels[0], [-3 * (IBUG68.point_count + 1)])
    return features, PosedSample.from_record(Record(record.image, labels.reshape(-1, 3)))
