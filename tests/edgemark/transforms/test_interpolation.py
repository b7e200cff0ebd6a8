import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import affine_transform

from edgemark.transforms.interpolation import warp_affine
from tests.edgemark.strategies import rngs


@given(
    rngs,
    st.sampled_from([(1, 1), (1, 9), (9, 1), (2, 2), (150, 201)]),
    st.sampled_from([(1, 1), (7, 5), (300, 250)]),
    st.booleans(),
)
def test_warp_is_bilinear_with_replicated_border(rng, source_shape, shape, is_axis_aligned):
    source = rng.integers(256, size=source_shape, dtype=np.uint8)
    linear = rng.uniform(-1.5, 1.5, (2, 2)) * (np.eye(2) if is_axis_aligned else 1)
    offset = rng.uniform(0, source_shape[::-1]) - linear @ shape[::-1] / 2
    expected = affine_transform(source.astype(float), linear[::-1, ::-1], offset[::-1], shape, order=1, mode="nearest")
    matrix = np.column_stack([linear, offset])
    assert np.abs(warp_affine(source, matrix, *shape[::-1], np.float32) - expected).max() < 0.05
    assert np.abs(warp_affine(source, matrix, *shape[::-1], np.uint8) - expected).max() < 0.55
