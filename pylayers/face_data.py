"""The data layer of landmark nets that train on random crops."""

from collections.abc import Sequence

import numpy as np

from data_prep.formats.lmdb_dataset import LmdbDataset
from data_prep.samplers.landmark import LandmarkSampler
from edgemark.transforms.normalisation import normalise_face_crop
from pylayers.base import DataLayer
from pylayers.prefetch import Batch


class FaceData(DataLayer):
    """Outputs crops, (N, 1, size, size); their points, (N, 2K), as x, y, x, y...; and their NME normalisers, (N,)."""

    TOPS: Sequence[str] = ("data", "points", "normaliser")

    def prepare(
        self,
        dataset: LmdbDataset,
        *,
        size: int,
        margin: float,
        normaliser: str = "inter_ocular",
        contrast: float | None = None,
    ) -> None:
        """Creates a LandmarkSampler. `normaliser` is one of NORMALISERS; `contrast` goes to `normalise_face_crop`."""
        self._normaliser, self._contrast = normaliser, contrast
        self._sampler = LandmarkSampler(dataset, size=size, margin=margin)

    def sample_batch(self, rng: np.random.Generator) -> Batch:
        samples = [self._sampler.sample(rng) for _ in range(self.batch_size)]
        points = np.stack([points for _, points in samples])
        return (
            np.stack([normalise_face_crop(crop, self._contrast) for crop, _ in samples]),
            points.reshape(self.batch_size, -1),
            self._sampler.markup.compute_normaliser(points, self._normaliser),
        )
