import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import SimilarityTransform

from edgemark.geometry.affine import compose_affine, estimate_similarity, invert_affine, transform_points
from tests.edgemark.strategies import face_shapes, rngs, rois


@given(rois, face_shapes, st.floats(0.8, 1.2), st.booleans())
def test_inverse_map_restores_points(roi, points, stretch, flip):
    matrix = roi.get_matrix(64, stretch, flip=flip)
    assert transform_points(invert_affine(matrix), transform_points(matrix, points)) == pytest.approx(points, abs=1e-6)


@given(rngs)
def test_composed_map_applies_inner_then_outer(rng):
    (outer, inner), points = rng.normal(size=(2, 2, 3)), rng.normal(size=(4, 2))
    expected = transform_points(outer, transform_points(inner, points))
    assert transform_points(compose_affine(outer, inner), points) == pytest.approx(expected)


@given(rngs, st.integers(2, 68))
def test_similarity_estimate_matches_scikit_image(rng, point_count):
    source, target = rng.uniform(-300, 300, (2, point_count, 2))
    expected = SimilarityTransform.from_estimate(source, target).params[:2]
    assert estimate_similarity(source, target) == pytest.approx(expected, abs=1e-6)
