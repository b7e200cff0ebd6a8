import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgemark.transforms.downsampling import convert_to_grey, downsample_to_grey
from tests.edgemark.strategies import rngs

BT601_WEIGHTS = np.array([0.299, 0.587, 0.114])
LUMA_ERROR = 0.2  # of the 8-bit weights, in grey levels


def test_grey_is_bt601_luma_including_saturated_colours():
    colours = np.stack(np.meshgrid(*[np.arange(0, 256, 5, dtype=np.uint8)] * 3), axis=-1).reshape(52, -1, 3)
    assert np.abs(convert_to_grey(colours) - colours @ BT601_WEIGHTS).max() < 0.5 + LUMA_ERROR + 1 / 114


def test_equal_channels_keep_their_value():
    ramp = np.arange(256, dtype=np.uint8).reshape(2, 128)
    assert np.array_equal(convert_to_grey(np.dstack([ramp] * 3)), ramp)


@given(rngs, st.sampled_from([1, 2, 4, 8, 32]), st.integers(1, 9), st.integers(1, 40), st.booleans())
def test_downsampling_averages_blocks_of_non_contiguous_array(rng, factor, height, width, is_rgb):
    extra_rows, extra_columns = rng.integers(factor, size=2)
    image = rng.integers(256, size=(height * factor + extra_rows, width * factor + extra_columns, 3), dtype=np.uint8)
    image = image[::-1] if is_rgb else image[..., 1]
    luma = image @ BT601_WEIGHTS if is_rgb else image
    expected = luma[: height * factor, : width * factor].reshape(height, factor, width, factor).mean(axis=(1, 3))
    actual = downsample_to_grey(image, factor)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() < 1


def test_halving_grey_image_equals_opencv_area_filter(astronaut):
    grey = convert_to_grey(astronaut)
    assert np.array_equal(downsample_to_grey(grey, 2), cv2.resize(grey, (256, 256), interpolation=cv2.INTER_AREA))
