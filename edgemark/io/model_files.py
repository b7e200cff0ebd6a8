"""Model files: where the bundled ones are, and where a file keeps its metadata.

A net is an ONNX file whose properties hold what is needed to run it, or to restore it to Caffe. A model of several
nets is a zip file of those.
"""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import overload

from edgemark.errors import EdgemarkError, describe_cause
from edgemark.io.model_metadata import MetadataT, ModelMetadata, parse_metadata

METADATA_KEY = "edgemark"  # the ONNX property with the metadata's JSON
METADATA_FILE = "card.json"  # the zip file's member with the metadata's JSON
PROTOTXT_KEY = "caffe_prototxt"
WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
BUNDLED_DETECTOR = WEIGHTS_DIRECTORY / "detector.onnx"
MULTI_STAGE_MODELS = ("fast", "accurate")
_BUNDLED_FILE_NAMES = (*(f"{name}.zip" for name in MULTI_STAGE_MODELS), "eemd.zip", "sdn.onnx", "sdn-cofw.onnx")
BUNDLED_MODELS = {file.stem: file for file in map(WEIGHTS_DIRECTORY.joinpath, _BUNDLED_FILE_NAMES)}
DEFAULT_MODEL = "accurate"

NetFile = Path | zipfile.Path


def resolve_model_path(model: str | os.PathLike[str]) -> Path:
    """Returns the file of a landmark model, given a bundled model's name or a path."""
    if isinstance(model, str) and model in BUNDLED_MODELS:
        return BUNDLED_MODELS[model]
    if not (isinstance(model, str | os.PathLike) and Path(model).is_file()):
        raise EdgemarkError(
            f"{model}: neither a model file nor one of the bundled models ({', '.join(BUNDLED_MODELS)})"
        )
    return Path(model)


def parse_net_metadata(path: NetFile, properties: Mapping[str, str], metadata_class: type[MetadataT]) -> MetadataT:
    """Parses the metadata in an ONNX model's `properties`. An error names `path`."""
    if METADATA_KEY not in properties:
        raise EdgemarkError(f"{path}: an ONNX model, but not one that edgemark exported")
    return parse_metadata(properties[METADATA_KEY], metadata_class, path)


@overload
def read_archive_metadata(path: Path) -> ModelMetadata: ...
@overload
def read_archive_metadata(path: Path, metadata_class: type[MetadataT]) -> MetadataT: ...
def read_archive_metadata(path: Path, metadata_class: type[ModelMetadata] = ModelMetadata) -> ModelMetadata:
    """Reads the metadata of a model's zip file, or raises EdgemarkError."""
    try:
        with zipfile.ZipFile(path) as archive:
            text = archive.read(METADATA_FILE)
    except (OSError, zipfile.BadZipFile, KeyError, UnicodeError) as error:
        raise EdgemarkError(f"{path}: not a complete model archive: {describe_cause(error)}") from error
    return parse_metadata(text, metadata_class, path)


def get_weight_name(layer: str, index: int) -> str:
    """Returns the name of the ONNX tensor that stores a Caffe layer's blob."""
    return f"{layer}.{index}"
