import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.transforms.jitter import GaussianJitter, Jitter, JitterMixture
from edgemark.geometry.affine import invert_affine, transform_points
from edgemark.transforms.roi import RotatedRoi

SAMPLE_COUNT = 1000
seeds = st.integers(0, 10_000)
offsets = st.builds(Jitter, *[st.floats(-1, 1)] * 4)
stds = st.builds(Jitter, *[st.floats(0.01, 1)] * 4)
rois = st.builds(RotatedRoi, st.floats(-500, 500), st.floats(-500, 500), st.floats(5, 300), st.floats(-3, 3))


def sample_many(distribution, seed):
    rng = np.random.default_rng(seed)
    return np.array([distribution.sample(rng) for _ in range(SAMPLE_COUNT)])


def create_constant(value):
    return GaussianJitter(std=Jitter(), mean=Jitter(shift_x=value))


@given(offsets, rois)
def test_offset_is_recovered_in_the_coordinates_of_the_original_roi(jitter, roi):
    jittered = jitter.apply(roi)
    shift = transform_points(invert_affine(roi.get_matrix(1)), np.array([jittered.x, jittered.y]))
    assert (*shift, math.log(jittered.side / roi.side), jittered.angle - roi.angle) == pytest.approx(jitter, abs=1e-9)


@settings(max_examples=10)
@given(offsets, stds, st.floats(0.1, 6), seeds)
def test_samples_have_the_given_mean_and_scaled_std_and_are_uncorrelated(mean, std, factor, seed):
    standardised = (sample_many(GaussianJitter(std=std, mean=mean).scale_std(factor), seed) - mean) / std / factor
    assert standardised.mean(axis=0) == pytest.approx(np.zeros(4), abs=0.15)
    assert np.cov(standardised.T) == pytest.approx(np.eye(4), abs=0.2)


@settings(max_examples=10)
@given(stds, st.floats(0.1, 3), seeds)
def test_uniform_roll_covers_its_range_evenly(std, limit, seed):
    rolls = sample_many(GaussianJitter(std=std, uniform_roll_limit=limit), seed)[:, 3] / limit
    assert np.abs(rolls).max() <= 1
    assert np.quantile(rolls, [0, 0.25, 0.5, 0.75, 1]) == pytest.approx([-1, -0.5, 0, 0.5, 1], abs=0.15)


@settings(max_examples=10)
@given(st.floats(0, 0.5), st.floats(0, 0.5), st.booleans(), seeds)
def test_nested_mixture_selects_components_with_their_probabilities(first, second, draws_noise_first, seed):
    mixture = JitterMixture(
        components=[(first, create_constant(0)), (second, create_constant(1))],
        default=JitterMixture(components=[(0.25, create_constant(2))], default=create_constant(3)),
        draws_noise_first=draws_noise_first,
    )
    frequencies = np.bincount(sample_many(mixture, seed)[:, 0].astype(int), minlength=4) / SAMPLE_COUNT
    remainder = 1 - first - second
    assert frequencies == pytest.approx([first, second, 0.25 * remainder, 0.75 * remainder], abs=0.07)


@given(stds, st.booleans(), seeds)
def test_mixture_draws_random_numbers_in_the_declared_order(std, draws_noise_first, seed):
    gaussian = GaussianJitter(std=std)
    mixture = JitterMixture(
        components=[(0.5, replace(gaussian, uniform_roll_limit=2))],
        default=gaussian,
        draws_noise_first=draws_noise_first,
    )
    rng, reference = np.random.default_rng(seed), np.random.default_rng(seed)
    if draws_noise_first:
        expected, variate = reference.standard_normal(4) * std, reference.random()
    else:
        variate, expected = reference.random(), reference.standard_normal(4) * std
    if variate < 0.5:
        expected[3] = reference.uniform(-2, 2)
    assert mixture.sample(rng) == tuple(expected)
    assert rng.bit_generator.state == reference.bit_generator.state
