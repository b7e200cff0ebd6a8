import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from data_prep.synthetic.faces import sample_shape
from edgemark.geometry.affine import create_rotation_matrix
from edgemark.markups.builtin import IBUG68, MENPO39
from edgemark.markups.conversion import convert_to_ibug68, interpolate_points
from tests.edgemark.strategies import angles, rngs


def test_fractional_indices_interpolate_average_and_propagate_nan():
    points = np.array([[0, 0], [4, 8], [np.nan, np.nan], [2, 1]])
    actual = interpolate_points([0.25, 1, [0, 1, 3], [2, 3], 2], points)
    np.testing.assert_allclose(actual, [[1, 2], [4, 8], [2, 3], [np.nan, np.nan], [np.nan, np.nan]])


@given(rngs, angles, st.booleans())
def test_menpo39_converts_back_to_near_half_of_ibug68(rng, angle, flip):
    points = sample_shape(rng) @ create_rotation_matrix(angle)
    profile_points = interpolate_points(MENPO39.ibug68_indices, points)
    if flip:
        points, profile_points = IBUG68.flip_points(points, 1), MENPO39.flip_points(profile_points, 1)
    distances = np.linalg.norm(convert_to_ibug68(profile_points, MENPO39) - points, axis=1)
    assert np.isfinite(distances).sum() == 9 + 5 + 23
    assert np.isfinite(distances[36 if flip else 45])
    assert np.nanmax(distances[27:]) < 1e-9
    assert np.nanmax(distances) < 0.02
