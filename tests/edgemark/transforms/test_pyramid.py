import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from edgemark.geometry.affine import invert_affine, transform_points
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi
from tests.edgemark.strategies import angles, coordinates

astronaut_rois = st.builds(RotatedRoi, st.floats(-40, 550), st.floats(-40, 550), st.floats(4, 900), angles)


@given(st.floats(180, 220), st.floats(180, 220), st.floats(64, 380), angles, st.booleans())
def test_gaussian_centroid_obeys_matrix_at_every_level(x, y, side, angle, flip):
    rows, columns = np.indices((401, 403))
    gaussian = 255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * (side / 20) ** 2))
    matrix = RotatedRoi(x + side / 9, y - side / 11, side, angle).get_matrix(64, flip=flip)
    crop = ImagePyramid(np.rint(gaussian).astype(np.uint8)).warp(matrix, 64, 64).astype(float)
    centroid = [(crop * axis).sum() / crop.sum() for axis in np.indices(crop.shape)[::-1]]
    assert centroid == pytest.approx(transform_points(invert_affine(matrix), np.array([x, y])), abs=0.03)


@given(st.builds(RotatedRoi, coordinates, coordinates, st.floats(20, 90), angles), st.booleans())
def test_crop_is_bilinear_with_replicated_border(roi, flip):
    image = np.random.default_rng(0).integers(0, 256, (300, 400), np.uint8)
    matrix = roi.get_matrix(64, flip=flip)
    x, y = np.moveaxis(transform_points(matrix, np.moveaxis(np.indices((64, 64))[::-1], 0, -1)), -1, 0)
    expected = map_coordinates(image.astype(float), [y, x], order=1, mode="nearest")
    assert np.abs(ImagePyramid(image).warp_float(matrix, 64, 64) - expected).max() < 0.1
    assert np.abs(ImagePyramid(image).warp(matrix, 64, 64) - expected).max() < 0.6


def test_downscaled_crop_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (600, 300))
    assert np.ptp(ImagePyramid(stripes).warp(RotatedRoi(300, 300, 410).get_matrix(64), 64, 64)) <= 1


@pytest.mark.parametrize("zoom", [1, 6])
def test_crop_matches_opencv_pyramid_and_warp_at_every_depth(astronaut, zoom):
    image = cv2.resize(astronaut, None, fx=zoom, fy=zoom)
    level = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)
    for depth in range(6):
        matrix = RotatedRoi(224 * zoom, 120 * zoom, 70 * 2**depth, 0.3).get_matrix(64)
        to_level = np.column_stack([matrix[:, :2] / 2**depth, (matrix[:, 2] + 0.5) / 2**depth - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        expected = cv2.warpAffine(level, to_level, (64, 64), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        errors = ImagePyramid(image).warp_float(matrix, 64, 64) - expected
        assert np.abs(errors).max() < 1.25, depth
        assert abs(errors.mean()) < 0.3, depth
        level = cv2.resize(level, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@given(st.lists(astronaut_rois, min_size=2, max_size=8))
def test_crop_does_not_depend_on_earlier_crops(astronaut, rois):
    reused_pyramid = ImagePyramid(image := astronaut[:509, :501])
    for matrix in (roi.get_matrix(16) for roi in rois):
        assert np.array_equal(reused_pyramid.warp(matrix, 16, 16), ImagePyramid(image).warp(matrix, 16, 16))


@given(st.lists(st.builds(RotatedRoi, *[st.floats(-40, 240)] * 2, st.floats(4, 400), angles), min_size=1, max_size=6))
def test_crop_does_not_depend_on_whether_whole_levels_were_computed(rois):
    image = np.random.default_rng(0).integers(256, size=(151, 203, 3), dtype=np.uint8)
    partial_pyramid, whole_pyramid = ImagePyramid(image), ImagePyramid(image)
    whole_pyramid.warp(RotatedRoi(100, 75, 1e4).get_matrix(16), 16, 16)
    for matrix in (roi.get_matrix(16) for roi in rois):
        assert np.array_equal(partial_pyramid.warp(matrix, 16, 16), whole_pyramid.warp(matrix, 16, 16))


def crop_image(image):
    return ImagePyramid(image).warp(RotatedRoi(224, 120, 300, 0.3).get_matrix(64), 64, 64)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_processes_give_same_crops(astronaut):
    images = [np.roll(astronaut, shift, axis=1) for shift in range(12)]
    expected = [*map(crop_image, images)]
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert np.array_equal(processes.map(crop_image, images), expected)
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal([*threads.map(crop_image, images)], expected)
