"""Result files: one JSON object for each measured experiment, typed by a TypedDict with the stored keys."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict, TypeVar, cast

from edgemark.errors import EdgemarkError
from edgemark.io.model_metadata import ModelMetadata, TrainingRecord
from tools.common.files import write_json
from tools.common.system_info import ROOT, describe_processor

FORMAT_VERSION = 1
PUBLISHED_RESULTS = ROOT / "results"

ResultT = TypeVar("ResultT", bound=Mapping[str, object])


class ResultHeader(TypedDict, total=False):
    """The keys that `write_result` adds to every result."""

    format_version: int
    measured_on: str  # the processor


class DataDescription(TypedDict):
    """The test set that was measured on."""

    title: str
    count: int  # of faces or, for a detection set, of images
    sha256: str  # of the images and labels


class ResultWithTestData(TypedDict, total=False):
    """A result that was measured on test data. Those of earlier versions lack the key."""

    test_data: dict[str, DataDescription]  # by the test set's key, such as "300w"


class Estimate(TypedDict):
    """A mean, with the two ends of its 95% confidence interval."""

    mean: float
    interval: list[float]


class ModelDescription(TrainingRecord):
    """The model file that was measured, and how it was trained."""

    file: str
    sha256: str


def compute_file_digest(path: Path) -> str:
    """Returns a file's SHA-256, in hexadecimal."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def describe_model(path: Path, metadata: ModelMetadata) -> ModelDescription:
    """Identifies a model file by its name, its digest and its training record."""
    return {"file": path.name, "sha256": compute_file_digest(path), **metadata.training}


def get_result_name(experiment: str, device: str) -> str:
    """Returns the name of a result that depends on the device, such as a timing."""
    return experiment if device == "cpu" else f"{experiment}-{device}"


def write_result(directory: Path, name: str, result: Mapping[str, object]) -> None:
    """Writes a ResultHeader and `result` to NAME.json."""
    path = directory / f"{name}.json"
    write_json(path, {**ResultHeader(format_version=FORMAT_VERSION, measured_on=describe_processor()), **result})
    print(f"wrote {path}")


def read_result(name: str, result_type: type[ResultT], directory: Path = PUBLISHED_RESULTS) -> ResultT:
    """Reads NAME.json. Raises EdgemarkError if it has another format version, or lacks a key of `result_type`."""
    path = directory / f"{name}.json"
    result = json.loads(path.read_text())
    if (version := result["format_version"]) != FORMAT_VERSION:
        raise EdgemarkError(
            f"{path}: has result format version {version}, and this edgemark reads {FORMAT_VERSION}; upgrade edgemark"
        )
    if missing_keys := getattr(result_type, "__required_keys__", set()) - result.keys():
        raise EdgemarkError(f"{path}: the result lacks {', '.join(sorted(missing_keys))}; measure it again")
    return cast(ResultT, result)


def read_optional_result(name: str, result_type: type[ResultT], directory: Path = PUBLISHED_RESULTS) -> ResultT | None:
    """Reads NAME.json as `read_result` does, or returns None if it does not exist."""
    return read_result(name, result_type, directory) if (directory / f"{name}.json").exists() else None
