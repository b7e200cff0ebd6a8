"""Contact sheets of faces with their points. They show the data sets' images, so they are never published."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from data_prep.formats.lmdb_dataset import LmdbDataset
from edgemark import Face
from edgemark.arrays import FloatArray, ImageArray
from edgemark.drawing.faces import draw_faces
from edgemark.geometry.affine import invert_affine, transform_points
from edgemark.markups.builtin import MARKUPS
from edgemark.markups.markup import Markup
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi
from tools.common.files import write_file

COLUMN_COUNT = 8
_TILE_SIDE = 176
_LMDB_ROW_COUNT = 5


def draw_tile(
    image: ImageArray, points: FloatArray | None, markup: Markup, roi: RotatedRoi, caption: str = ""
) -> ImageArray:
    """Returns an RGB tile of a grey image's `roi`, with `points`, in image pixels. NaN points are omitted."""
    matrix, faces = roi.get_matrix(_TILE_SIDE), []
    if points is not None:
        tile_points = transform_points(invert_affine(matrix), points).astype(np.float32)
        visible = np.isfinite(tile_points[:, 0])
        tile_points[~visible] = tile_points[visible].mean(axis=0)
        faces.append(Face(tile_points, markup, (0, 0, _TILE_SIDE, _TILE_SIDE), None, visible))
    tile = draw_faces(ImagePyramid(image).warp(matrix, _TILE_SIDE, _TILE_SIDE), faces)
    if caption:
        tile[-18:] //= 3
        cv2.putText(tile, caption, (4, _TILE_SIDE - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
    return tile


def write_contact_sheet(tiles: Sequence[ImageArray], path: Path) -> None:
    """Writes a PNG of `tiles`, in rows of COLUMN_COUNT."""
    tiles = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % COLUMN_COUNT)]
    padded = [np.pad(tile, ((1, 1), (1, 1), (0, 0)), constant_values=255) for tile in tiles]
    rows = [np.hstack(padded[start : start + COLUMN_COUNT]) for start in range(0, len(padded), COLUMN_COUNT)]
    Image.fromarray(np.vstack(rows)).save(content := BytesIO(), "png")
    write_file(path, content.getvalue())


def write_lmdb_contact_sheet(dataset: LmdbDataset, path: Path) -> None:
    """Writes a contact sheet of random records from an LMDB of square crops."""
    tiles, markup = [], MARKUPS[dataset.metadata["markup"]]
    for index in np.random.default_rng(0).integers(len(dataset), size=_LMDB_ROW_COUNT * COLUMN_COUNT).tolist():
        crop, points = dataset[index]
        centre = (len(crop) - 1) / 2
        tiles.append(draw_tile(crop, points, markup, RotatedRoi(centre, centre, len(crop))))
    write_contact_sheet(tiles, path)
