import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from data_prep.datasets.annotations import read_grey_image
from data_prep.datasets.registry import W300
from data_prep.synthetic.faces import sample_shape
from data_prep.transforms.corruptions import apply_elastic_deformation, close_eyes, reduce_resolution
from tests.support import compute_mean_distance


def test_close_eyes_covers_the_eye_with_skin_and_lowers_the_lid_points(synthetic_data):
    face = W300.read(synthetic_data, "test")[0]
    image, points = close_eyes(original := read_grey_image(face.image), face.points, fraction=0.95)
    x, y = np.rint(face.points[[36, 37, 38, 39]].mean(axis=0)).astype(int)
    assert image[y, x] > original[y, x] + 40
    assert abs(points[41, 1] - points[37, 1]) < 0.3 * (face.points[41, 1] - face.points[37, 1])


@given(st.integers(0, 1000))
def test_elastic_deformation_moves_points_with_their_pixels(seed):
    points = 50 * sample_shape(np.random.default_rng(seed)) + 100
    for axis, ramp in enumerate(np.meshgrid(*[np.arange(200, dtype=np.uint8)] * 2)):
        image, deformed = apply_elastic_deformation(ramp, points, np.random.default_rng(seed), displacement_std=0.02)
        assert map_coordinates(image, deformed.T[::-1], float, order=1) == pytest.approx(points[:, axis], abs=0.7)
    assert compute_mean_distance(deformed, points) > 0.3


@pytest.mark.parametrize("scale", [0.2, 0.37, 0.9])
def test_reduce_resolution_does_not_shift_the_image(scale):
    ramp = np.add.outer(np.arange(100), np.arange(100)).astype(np.uint8)
    difference = reduce_resolution(ramp, scale=scale) - ramp.astype(float)
    assert difference[10:-10, 10:-10].mean() == pytest.approx(0, abs=0.3)
