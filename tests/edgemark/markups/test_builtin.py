import numpy as np
import pytest

from data_prep.synthetic.faces import sample_shape
from edgemark.markups.builtin import IBUG68, MARKUPS


class MeanGenerator:
    """Replaces a random generator. It returns each distribution's mean, so a sampled face has no yaw or roll."""

    def uniform(self, low, high, size=None):
        return np.full(size or (), (low + high) / 2)

    def normal(self, mean, std):
        return mean


@pytest.mark.parametrize("markup", MARKUPS.values(), ids=MARKUPS)
def test_markup_index_tables_are_consistent(markup):
    assert {index for part in markup.parts.values() for index in part.indices} == set(range(markup.point_count))
    assert [markup.flip_indices[index] for index in markup.flip_indices] == list(range(markup.point_count))
    assert len(markup.ibug68_indices) in (0, markup.point_count)


def test_ibug68_flip_leaves_symmetric_face_unchanged():
    points = sample_shape(MeanGenerator())
    assert IBUG68.flip_points(points, width=1) == pytest.approx(points, abs=1e-9)


def test_ibug68_parts_list_each_point_once_in_order():
    assert [index for part in IBUG68.parts.values() for index in part.indices] == list(range(68))
