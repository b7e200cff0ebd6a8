"""Anti-aliased line segments and discs, at sub-pixel positions."""

import math
from collections.abc import Sequence

import numpy as np

from edgemark.arrays import FloatArray, ImageArray

# A segment is split into pieces of about this length, or of its radius, so that little of each piece's patch is empty.
_PIECE_LENGTH = 6
_BATCH_PIXEL_COUNT = 1 << 16  # of the patches that are computed together


def draw_strokes(canvas: ImageArray, ends: FloatArray, radius: float, colour: Sequence[int]) -> None:
    """Paints the pixels within `radius` of the segments `ends`, (N, 2, 2). A zero-length segment gives a disc.

    `canvas` is (H, W) or (H, W, len(colour)). Overlapping strokes are blended once.
    """
    if not len(ends):
        return
    height, width = canvas.shape[:2]
    outer_radius = radius + 0.5  # the distance at which a pixel's coverage falls to 0
    starts, vectors = _split_segments(ends, max(_PIECE_LENGTH, radius))
    side = math.ceil(np.abs(vectors).max() + 2 * outer_radius)
    patch_size = min(side, width), min(side, height)
    origins = np.ceil(np.minimum(starts, starts + vectors) - outer_radius)
    origins = np.minimum(np.maximum(origins, 0), (width - patch_size[0], height - patch_size[1]))
    offsets, origins = (origins - starts).astype(np.float32), origins.astype(np.intp)

    (left, top), (right, bottom) = origins.min(axis=0).tolist(), (origins.max(axis=0) + patch_size).tolist()
    mask_width = right - left
    mask = np.zeros((bottom - top) * mask_width, np.uint8)
    first_indices = (origins[:, 1] - top) * mask_width + origins[:, 0] - left
    patch_indices = (np.arange(patch_size[1])[:, None] * mask_width + np.arange(patch_size[0])).reshape(-1, 1)
    batch_size = _BATCH_PIXEL_COUNT // len(patch_indices) + 1
    for batch in (slice(start, start + batch_size) for start in range(0, len(starts), batch_size)):
        distances = _compute_distances(offsets[batch], vectors[batch].astype(np.float32), *patch_size)
        covered = np.flatnonzero(distances < outer_radius)
        opacities = np.rint(255 * np.minimum(outer_radius - distances.take(covered), 1)).astype(np.uint8)
        np.maximum.at(mask, (patch_indices + first_indices[batch]).take(covered), opacities)
    _blend_colour(canvas[top:bottom, left:right], mask.reshape(-1, mask_width), colour)


def _split_segments(ends: FloatArray, max_length: float) -> tuple[FloatArray, FloatArray]:
    """Returns each piece's start and its vector, which is at most `max_length` along either axis."""
    vectors = ends[:, 1] - ends[:, 0]
    counts = (np.abs(vectors).max(axis=1) // max_length).astype(np.intp) + 1
    piece_indices = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    piece_vectors = (vectors / counts[:, None]).repeat(counts, axis=0)
    return ends[:, 0].repeat(counts, axis=0) + piece_indices[:, None] * piece_vectors, piece_vectors


def _compute_distances(offsets: FloatArray, vectors: FloatArray, width: int, height: int) -> FloatArray:
    """Returns the distances, (height, width, N), from each patch's pixels to the segment from 0 to its vector.

    `offsets` has the position of each patch's first pixel.
    """
    x = np.arange(width, dtype=np.float32)[:, None] + offsets[:, 0]
    y = np.arange(height, dtype=np.float32)[:, None, None] + offsets[:, 1]
    vector_x, vector_y = vectors.T.copy()
    squared_lengths = np.maximum(vector_x**2 + vector_y**2, 1e-12)
    fractions = (x * (vector_x / squared_lengths) + y * (vector_y / squared_lengths)).clip(0, 1)
    distances: FloatArray = np.sqrt((x - fractions * vector_x) ** 2 + (y - fractions * vector_y) ** 2)
    return distances


def _blend_colour(region: ImageArray, mask: ImageArray, colour: Sequence[int]) -> None:
    """Blends `colour` into `region`, in place. `mask` has its opacity at each pixel, from 0 to 255."""
    indices = np.flatnonzero(mask > 0)
    rows, columns = np.divmod(indices, mask.shape[1])
    channels = np.atleast_3d(region)
    opacities, background = mask.take(indices)[:, None] * np.float32(1 / 255), channels[rows, columns]
    channels[rows, columns] = np.rint(background + opacities * (np.array(colour, np.float32) - background))
