"""Reading numeric arrays from NumPy's .npy files."""

from pathlib import Path

import numpy as np

from edgemark.arrays import FloatArray
from edgemark.errors import EdgemarkError


def read_array(path: Path, *shapes: tuple[int, ...]) -> FloatArray:
    """Returns the file's array, which must be finite and have one of `shapes`. Pickled objects are rejected."""
    try:
        with path.open("rb") as file:
            array: FloatArray = np.lib.format.read_array(file, allow_pickle=False).astype(float)
    except (OSError, ValueError, TypeError) as error:
        raise EdgemarkError(f"{path}: cannot be read as a numeric .npy array: {error}") from error
    if array.shape not in shapes:
        raise EdgemarkError(f"{path}: expected the shape {' or '.join(map(str, shapes))}, found {array.shape}")
    if not np.isfinite(array).all():
        raise EdgemarkError(f"{path}: expected finite numbers, found NaN or infinity")
    return array
