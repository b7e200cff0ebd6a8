"""A synthetic morphable model in ICT-FaceKit's layout: an ellipsoid with a nose."""

import json
from pathlib import Path

import numpy as np

from data_prep.profiling.morphable_model import DIRECTORY, EXPRESSIONS, IDENTITIES
from edgemark.arrays import FloatArray

_ROW_COUNT, _COLUMN_COUNT = 49, 49
_CENTRE_Y, _RADII = -0.25, (0.53, 0.8, 0.6)


def write_morphable_model(data_directory: Path, points: FloatArray) -> None:
    """Writes a model whose landmarks match `points`, (68, 2), of a frontal synthetic face."""
    latitude, longitude = np.meshgrid(
        np.linspace(-1.5, 1.5, _ROW_COUNT), np.linspace(-2, 2, _COLUMN_COUNT), indexing="ij"
    )
    sphere = np.dstack([np.cos(latitude) * np.sin(longitude), np.sin(latitude), np.cos(latitude) * np.cos(longitude)])
    vertices = sphere.reshape(-1, 3) * _RADII + (0, _CENTRE_Y, 0)
    vertices[:, 2] += 0.16 * _compute_gaussian_weights(vertices, points[30], std=0.08)
    distances = np.linalg.norm(vertices[:, :2] - points[:, None], axis=2) + (vertices[:, 2] < 0)
    quads = [
        (corner, corner + _COLUMN_COUNT, corner + _COLUMN_COUNT + 1, corner + 1)
        for corner in np.arange(len(vertices)).reshape(_ROW_COUNT, _COLUMN_COUNT)[:-1, :-1].ravel().tolist()
    ]

    directory, rng = data_directory / DIRECTORY / "FaceXModel", np.random.default_rng(0)
    directory.mkdir(parents=True)
    landmarks = distances.argmin(axis=1).tolist()
    (directory / "vertex_indices.json").write_text(json.dumps({"idx_to_landmark_verts": landmarks}))
    polygons = "".join(f"f {' '.join(str(corner + 1) for corner in quad)}\n" for quad in quads)
    (directory / "generic_neutral_mesh.obj").write_text(_format_vertices(vertices) + polygons)
    for name in IDENTITIES + EXPRESSIONS:
        offsets = _compute_gaussian_weights(vertices, rng.choice(points), std=0.15)[:, None] * rng.normal(0, 0.02, 3)
        (directory / f"{name}.obj").write_text(_format_vertices(vertices + offsets))


def _compute_gaussian_weights(vertices: FloatArray, centre: FloatArray, *, std: float) -> FloatArray:
    """Returns a Gaussian of the distance from `centre` in x and y on the mesh's front, and 0 on its back."""
    return np.asarray(np.exp(-(((vertices[:, :2] - centre) / std) ** 2).sum(axis=1) / 2) * (vertices[:, 2] > 0))


def _format_vertices(vertices: FloatArray) -> str:
    return "".join(f"v {x:.4f} {-y:.4f} {z:.4f}\n" for x, y, z in vertices.tolist())
