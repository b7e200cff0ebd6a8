"""Loads a landmark model: one net's ONNX file, or a zip file of nets with metadata that states how they combine."""

import zipfile
from pathlib import Path

from edgemark.backends import NetLoader
from edgemark.errors import EdgemarkError
from edgemark.io.model_files import read_archive_metadata
from edgemark.io.model_metadata import CustomNetMetadata, EemdMetadata, LandmarkNetMetadata, MultiStageMetadata
from edgemark.markups.custom import resolve_markup
from edgemark.models.custom_landmarks import CustomLandmarkModel
from edgemark.models.eemd import EemdCascade
from edgemark.models.landmark_model import LandmarkModel
from edgemark.models.multi_stage import MultiStageRegressor


def load_landmark_model(path: Path, load: NetLoader) -> LandmarkModel:
    """Loads the model at `path`, calling `load` once for each of its nets, or raises EdgemarkError."""
    if not zipfile.is_zipfile(path):
        return MultiStageRegressor(load(path, LandmarkNetMetadata))
    metadata = read_archive_metadata(path)
    try:
        with zipfile.ZipFile(path) as archive:
            root = zipfile.Path(archive)
            if isinstance(metadata, EemdMetadata):
                return EemdCascade(metadata, root, load)
            if not isinstance(metadata, MultiStageMetadata):
                expected = f"{MultiStageMetadata.KIND!r} or {EemdMetadata.KIND!r}"
                raise EdgemarkError(f"{path}: the model's kind is {metadata.KIND!r}; expected {expected}")
            nets = [load(root / name, LandmarkNetMetadata) for name in metadata.nets]
            regressor = MultiStageRegressor(*nets, metadata=metadata)
            if not metadata.custom:
                return regressor
            custom_net = load(root / metadata.custom["net"], CustomNetMetadata)
            return CustomLandmarkModel(regressor, custom_net, resolve_markup(metadata.custom["markup"], path))
    except KeyError as error:
        raise EdgemarkError(f"{path}: the model's metadata has no entry for {error}") from error
