"""The data layer for an LMDB of precomputed crops, as in the SDN paper's stages."""

from collections.abc import Sequence

import numpy as np

from data_prep.formats.lmdb_dataset import LmdbDataset
from data_prep.samplers.landmark import create_yaw_sampler
from edgemark.transforms.normalisation import normalise_face_crop
from pylayers.base import DataLayer
from pylayers.prefetch import Batch


class CropData(DataLayer):
    """Outputs randomly selected stored crops, (N, 1, H, W), and their points, (N, 2K), as x, y, x, y..."""

    TOPS: Sequence[str] = ("data", "points")

    def prepare(self, dataset: LmdbDataset, *, contrast: float | None = None, oversample_yaw: bool = False) -> None:
        """Samples uniformly, unless `oversample_yaw` is set. `contrast` is passed to `normalise_face_crop`."""
        self._index_sampler = create_yaw_sampler(dataset) if oversample_yaw else None
        self._dataset, self._contrast = dataset, contrast

    def sample_batch(self, rng: np.random.Generator) -> Batch:
        if self._index_sampler:
            indices = [self._index_sampler.sample_index(rng) for _ in range(self.batch_size)]
        else:
            indices = rng.integers(len(self._dataset), size=self.batch_size).tolist()
        records = [self._dataset[index] for index in indices]
        return (
            np.stack([normalise_face_crop(crop, self._contrast) for crop, _ in records]),
            np.stack([points.ravel() for _, points in records]),
        )
