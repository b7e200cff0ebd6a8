import numpy as np
import pytest

from edgemark.transforms.normalisation import normalise_face_crop


def test_face_input_ignores_brightness_and_is_zero_for_flat_crop():
    crop = np.random.default_rng(0).integers(0, 200, (8, 8), np.uint8)
    assert normalise_face_crop(crop + 50)[0] == pytest.approx((crop - crop.mean()) / (crop.std() + 8), abs=1e-5)
    assert not normalise_face_crop(np.full((8, 8), 9, np.uint8)).any()
