"""Crop jitter: a random shift, scaling and rotation of an ROI, which simulates the error of a detector or a net."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edgemark.arrays import FloatArray
from edgemark.transforms.roi import RotatedRoi


class Jitter(NamedTuple):
    """An offset of an ROI. The shifts are in ROI sides, along the ROI's axes, and `roll` is in radians."""

    shift_x: float = 0.0
    shift_y: float = 0.0
    log_scale: float = 0.0
    roll: float = 0.0

    def apply(self, roi: RotatedRoi) -> RotatedRoi:
        """Returns `roi` shifted, then scaled and rotated about its new centre."""
        cos, sin = math.cos(roi.angle), math.sin(roi.angle)
        dx, dy = self.shift_x * roi.side, self.shift_y * roi.side
        x, y = roi.x + (cos * dx - sin * dy), roi.y + (sin * dx + cos * dy)
        return RotatedRoi(x, y, roi.side * math.exp(self.log_scale), roi.angle + self.roll)


_NO_JITTER = Jitter()


@dataclass(frozen=True, kw_only=True)
class GaussianJitter:
    """A distribution of Jitter with independent, normally distributed fields."""

    std: Jitter
    mean: Jitter = _NO_JITTER
    uniform_roll_limit: float | None = None  # if given, the roll is instead uniform within ± this many radians

    def scale_std(self, factor: float) -> "GaussianJitter":
        """Returns this distribution with every standard deviation multiplied by `factor`."""
        return replace(self, std=Jitter(*(factor * std for std in self.std)))

    def sample(self, rng: np.random.Generator, noise: FloatArray | None = None) -> Jitter:
        """Draws one offset. `noise` is four standard normal values, if a mixture has already drawn them."""
        if noise is None:
            noise = rng.standard_normal(4)
        jitter = Jitter(*(noise * self.std + self.mean).tolist())
        if self.uniform_roll_limit is None:
            return jitter
        return jitter._replace(roll=rng.uniform(-self.uniform_roll_limit, self.uniform_roll_limit))


@dataclass(frozen=True, kw_only=True)
class JitterMixture:
    """A mixture of jitter distributions: each of `components` with its probability, and otherwise `default`."""

    components: Sequence[tuple[float, "GaussianJitter | JitterMixture"]]
    default: "GaussianJitter | JitterMixture"
    # Whether the noise is drawn before the component is selected. This does not affect the distribution, but a run
    # resumes exactly only if its sampler's order of random draws is unchanged.
    draws_noise_first: bool = True

    def sample(self, rng: np.random.Generator, noise: FloatArray | None = None) -> Jitter:
        """Draws one offset from a randomly selected component. `noise` is as for `GaussianJitter.sample`."""
        if noise is None and self.draws_noise_first:
            noise = rng.standard_normal(4)
        thresholds = list(itertools.accumulate(probability for probability, _ in self.components))
        index = bisect.bisect(thresholds, rng.random())
        return (self.components[index][1] if index < len(thresholds) else self.default).sample(rng, noise)
