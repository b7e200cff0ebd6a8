"""The local windows in which EEMD's CDN refines a contour map."""

import numpy as np
import pytest

from data_prep.datasets.annotations import read_grey_image
from data_prep.datasets.registry import W300
from data_prep.profiling.depth_image import create_depth_image
from data_prep.profiling.morphable_model import read_morphable_model
from data_prep.profiling.renderer import render_view
from edgemark.geometry.affine import invert_affine, transform_points
from edgemark.geometry.boxes import get_bounding_box
from edgemark.io.model_metadata import CdnMetadata
from edgemark.markups.builtin import IBUG68, MENPO39
from edgemark.models.contours import ContourCrop, get_local_windows, predict_contour_maps
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi


class ThresholdNet:
    """A CDN that marks the bright pixels."""

    metadata = CdnMetadata(outputs=["map"], size=96)

    def __call__(self, crops):
        return [(crops > 2).astype(np.float32)]


def test_merging_local_windows_changes_only_the_edge_of_a_bright_square():
    image = np.zeros((200, 200), np.uint8)
    image[80:92, 90:102] = 255
    matrices = [RotatedRoi(100, 100, 150, 0.2).get_matrix(96, flip=flip) for flip in (False, True)]
    plain, merged = (
        predict_contour_maps(ThresholdNet(), [ContourCrop(ImagePyramid(image), matrix, windows) for matrix in matrices])
        for windows in ([], get_local_windows(IBUG68, 96))
    )
    assert 0 < np.abs(merged - plain).sum() < 0.35 * plain.sum()
    assert merged.max() == pytest.approx(1)


def test_local_windows_cover_the_brows_eyes_nose_and_lips(real_data):
    model, faces = read_morphable_model(real_data), W300.read(real_data, "train")[::400]
    depth_images = [create_depth_image(model, read_grey_image(face.image), face.points) for face in faces]
    for markup, yaw, jaw_point_count in ((IBUG68, 25, 17), (MENPO39, 70, 12)):
        is_covered = []
        for depth_image in depth_images:
            view = render_view(depth_image, yaw=max(yaw - depth_image.pose.yaw, 0), pitch=0)
            matrix = RotatedRoi.from_box(get_bounding_box(view.points), 1.3).get_matrix(96)
            points = transform_points(invert_affine(matrix), view.to_markup(markup).points[jaw_point_count:])
            windows = get_local_windows(markup, 96)
            window_points = np.array([transform_points(invert_affine(window), points) for window in windows])
            is_covered.append((np.abs(window_points - 47.5).max(axis=2) < 48).any(axis=0))
        assert np.mean(is_covered) > 0.9
