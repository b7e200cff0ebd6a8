import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from data_prep.profiling.rasteriser import inpaint_missing, rasterise_depth


def test_depth_is_that_of_the_nearest_front_facing_triangle():
    sloped = np.array([[0.0, 0, 0], [0, 8, 8], [8, 0, 0]])
    small, back_facing = sloped * (0.25, 0.25, 0) + (0, 0, 5), sloped[::-1] + np.array([0, 0, 99])
    depth = rasterise_depth(np.vstack([sloped, small, back_facing]), np.arange(9).reshape(3, 3), 6)
    assert depth[:, 0].tolist() == [5, 5, 5, 3, 4, 5]
    assert (depth[3, 5], depth[4, 5]) == (3, -np.inf)


@given(st.integers(0, 1000))
def test_inpainting_keeps_the_known_values_and_stays_in_their_range(seed):
    rng = np.random.default_rng(seed)
    values, is_known = rng.normal(0, 9, (21, 30, 2)).astype(np.float32), rng.random((21, 30)) < rng.random()
    is_known[3, 4] = True
    inpainted = inpaint_missing(np.where(is_known[..., None], values, np.nan), is_known)
    assert np.array_equal(inpainted[is_known], values[is_known])
    assert values[is_known].min() - 1e-3 <= inpainted.min() <= inpainted.max() <= values[is_known].max() + 1e-3
