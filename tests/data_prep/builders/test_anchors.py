import numpy as np
import pytest

from data_prep.builders.anchors import cluster_anchors


def test_cluster_anchors_recovers_the_cluster_centres():
    centres = np.array([[10, 14], [30, 36], [70, 90]])
    extents = np.repeat(centres, [150, 130, 100], axis=0) * np.random.default_rng(0).normal(1, 0.03, (380, 2))
    assert cluster_anchors(extents, 3) == pytest.approx(centres, rel=0.02)
