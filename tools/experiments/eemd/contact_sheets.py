"""The tiles of the EEMD paper's Figs. 4, 5 and 8. They show the data sets' images, so they are never published."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from data_prep.datasets.annotations import read_grey_image
from data_prep.datasets.registry import W300
from data_prep.formats.lmdb_dataset import LmdbDataset
from data_prep.formats.posed_sample import PosedSample
from data_prep.profiling.depth_image import DepthImage, create_depth_image
from data_prep.profiling.morphable_model import read_morphable_model
from data_prep.profiling.renderer import VIEW_SIZE, render_view
from data_prep.samplers.pose import CROP_SIZE, draw_target_contours
from edgemark.arrays import ImageArray
from edgemark.geometry.boxes import get_bounding_box
from edgemark.markups.builtin import IBUG68
from edgemark.markups.pose_bins import list_pose_bins
from edgemark.models.landmark_model import LandmarkModel
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi
from tools.reporting.contact_sheets import COLUMN_COUNT, draw_tile

_VIEW_ROI = RotatedRoi((VIEW_SIZE - 1) / 2, (VIEW_SIZE - 1) / 2, VIEW_SIZE)
_CROP_ROI = RotatedRoi((CROP_SIZE - 1) / 2, (CROP_SIZE - 1) / 2, CROP_SIZE)
_GRID_SPACING = 8  # pixels


def sample_views(lmdb: LmdbDataset, *, row_count: int) -> list[PosedSample]:
    """Returns random views for `row_count` rows of a contact sheet, sorted by pose."""
    indices = np.random.default_rng(0).integers(len(lmdb), size=row_count * COLUMN_COUNT).tolist()
    return sorted((PosedSample.from_record(lmdb[index]) for index in indices), key=lambda view: view.pose)


def draw_view_tile(view: PosedSample) -> ImageArray:
    """Draws a view with its pose, and with its points in the markup for its yaw."""
    markup = next(pose_bin for pose_bin in list_pose_bins(3) if pose_bin.contains(view.pose.yaw, 0)).markup
    caption = f"yaw {view.pose.yaw:z.0f}, pitch {view.pose.pitch:z.0f}"
    return draw_tile(view.image, view.to_markup(markup).points, markup, _VIEW_ROI, caption)


def draw_profiling_tiles(data_directory: Path) -> list[ImageArray]:
    """Draws Fig. 4: one face at increasing yaw, above the same views of its depth map with a grid."""
    (depth_image,) = _create_depth_images(data_directory, slice(1))
    depths = cv2.normalize(depth_image.anchors[..., 2], np.empty(0), 60, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    grid = np.asarray(depths, np.uint8)
    grid[::_GRID_SPACING], grid[:, ::_GRID_SPACING] = 0, 0
    views = [*_render_yaw_sweep(depth_image), *_render_yaw_sweep(replace(depth_image, image=grid))]
    return [draw_tile(view.image, None, IBUG68, _VIEW_ROI) for view in views]


def draw_augmentation_tiles(data_directory: Path) -> list[ImageArray]:
    """Draws Fig. 5: three faces at increasing yaw, and the last one also at a positive and a negative pitch."""
    depth_images = _create_depth_images(data_directory, slice(-3, None))
    rows = [*map(_render_yaw_sweep, depth_images), *(_render_yaw_sweep(depth_images[-1], pitch) for pitch in (20, -20))]
    return [draw_view_tile(view) for row in rows for view in row]


def _create_depth_images(data_directory: Path, indices: slice) -> list[DepthImage]:
    model, faces = read_morphable_model(data_directory), W300.read(data_directory, "train")[indices]
    return [create_depth_image(model, read_grey_image(face.image), face.points) for face in faces]


def _render_yaw_sweep(depth_image: DepthImage, pitch: int = 0) -> list[PosedSample]:
    yaws = np.linspace(0, 90 - depth_image.pose.yaw, COLUMN_COUNT).tolist()
    return [render_view(depth_image, yaw=yaw, pitch=pitch) for yaw in yaws]


def draw_contour_tiles(cascade: LandmarkModel, views: Sequence[PosedSample]) -> list[ImageArray]:
    """Draws Fig. 8: rows of the predicted points, the target contours and the CDN's contours."""
    columns = []
    for view in views:
        pyramid = ImagePyramid(view.image)
        (prediction,) = cascade.predict_from_boxes(pyramid, get_bounding_box(view.points)[None])
        assert prediction.contours
        contour_map, matrix = prediction.contours
        crop = view.to_crop(pyramid.warp(matrix, CROP_SIZE, CROP_SIZE), matrix)
        points = replace(view, points=prediction.points).to_crop(crop.image, matrix).points
        maps = 255 * draw_target_contours(crop, prediction.markup), np.rint(255 * contour_map).astype(np.uint8)
        map_tiles = (draw_tile(image, None, IBUG68, _CROP_ROI) for image in maps)
        columns.append([draw_tile(crop.image, points, prediction.markup, _CROP_ROI), *map_tiles])
    blocks = (columns[start : start + COLUMN_COUNT] for start in range(0, len(columns), COLUMN_COUNT))
    return [tile for block in blocks for row in zip(*block, strict=True) for tile in row]
