"""YOLO's anchors, clustered from the training boxes (EEMD, section III-C)."""

import numpy as np

from edgemark.arrays import FloatArray
from edgemark.errors import EdgemarkError
from edgemark.geometry.boxes import compute_iou, create_box

_MAX_ITERATIONS = 300


def cluster_anchors(extents: FloatArray, count: int) -> FloatArray:
    """Runs k-means on widths and heights, (N, 2), with 1 - IoU as the distance. Returns (count, 2), smallest first."""
    if len(extents) < count:
        raise EdgemarkError(f"cannot cluster {len(extents)} boxes into {count} anchors. Use more training images")
    extents = extents[np.argsort(extents.prod(axis=1), kind="stable")]
    anchors = np.array([group.mean(axis=0) for group in np.array_split(extents, count)])
    boxes = create_box(np.zeros(2), extents)[:, None]
    for _ in range(_MAX_ITERATIONS):
        assignments = compute_iou(boxes, create_box(np.zeros(2), anchors)).argmax(axis=1)
        centroids = anchors.copy()
        for cluster in np.unique(assignments):
            centroids[cluster] = extents[assignments == cluster].mean(axis=0)
        if np.array_equal(centroids, anchors):
            break
        anchors = centroids
    return anchors[np.argsort(anchors.prod(axis=1))]
