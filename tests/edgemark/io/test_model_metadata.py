import json
import zipfile

import onnx
import pytest

from edgemark import EdgemarkError, Landmarker
from edgemark.io.model_files import BUNDLED_DETECTOR, BUNDLED_MODELS, METADATA_FILE, METADATA_KEY
from edgemark.io.model_metadata import (
    DetectorMetadata,
    LandmarkNetMetadata,
    ModelMetadata,
    NetMetadata,
    parse_metadata,
    serialise_metadata,
)

STORED = {
    "format_version": 1,
    "kind": "landmarks",
    "outputs": ["points"],
    "markup": "ibug68",
    "size": 64,
    "margin": 1.3,
    "most_passes": 3,
    "settled_within": 0.05,
}


def read_metadata_texts(path):
    """Returns the stored JSON of a model file, and of each net in it."""
    if path.suffix == ".zip":
        return [text for member in zipfile.Path(path).iterdir() for text in read_metadata_texts(member)]
    if path.name == METADATA_FILE:
        return [path.read_text()]
    properties = {entry.key: entry.value for entry in onnx.load_from_string(path.read_bytes()).metadata_props}
    return [properties[METADATA_KEY]]


@pytest.mark.parametrize("path", [BUNDLED_DETECTOR, *BUNDLED_MODELS.values()], ids=lambda path: path.stem)
def test_bundled_metadata_round_trips_to_same_json_object(path):
    stored = read_metadata_texts(path)
    serialised = [serialise_metadata(parse_metadata(text, ModelMetadata, path)) for text in stored]
    assert stored
    assert [*map(json.loads, serialised)] == [*map(json.loads, stored)]


def test_stored_keys_map_to_fields_of_the_kinds_class():
    assert parse_metadata(json.dumps(STORED), NetMetadata, "a.onnx") == LandmarkNetMetadata(
        outputs=["points"], markup="ibug68", size=64, margin=1.3, max_passes=3, convergence_threshold=0.05
    )


def test_missing_keys_are_reported_by_stored_name():
    stored = {key: value for key, value in STORED.items() if key not in ("size", "most_passes")}
    with pytest.raises(EdgemarkError, match=r"^a\.onnx: .* lacks size, most_passes$"):
        parse_metadata(json.dumps(stored), LandmarkNetMetadata, "a.onnx")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "detector"}, "kind is 'detector'; expected 'landmarks'"),
        ({"kind": "future"}, "kind is 'future'; expected 'landmarks'"),
        ({"format_version": 2}, "format version 2, and this edgemark reads 1"),
        ({"markup": "wflw98"}, "markup wflw98, which is unknown"),
    ],
    ids=["other_kind", "unknown_kind", "version", "markup"],
)
def test_unsupported_value_is_reported(change, message):
    with pytest.raises(EdgemarkError, match=rf"^a\.onnx: .*{message}"):
        parse_metadata(json.dumps(STORED | change), LandmarkNetMetadata, "a.onnx")


@pytest.mark.parametrize("text", ["[1]", '"detector"', "1", "null", "{}", "{", "", b"\xff"], ids=repr)
def test_text_that_is_not_a_versioned_json_object_is_reported_as_damaged(text):
    with pytest.raises(EdgemarkError, match=r"^a\.onnx: the model's metadata is damaged"):
        parse_metadata(text, DetectorMetadata, "a.onnx")


@pytest.mark.parametrize(
    ("member", "message"),
    [("other.json", "not a complete model archive"), (METADATA_FILE, "kind is 'landmarks'; expected 'chain' or")],
)
def test_zip_file_without_model_metadata_is_reported(tmp_path, member, message):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr(member, json.dumps(STORED))
    with pytest.raises(EdgemarkError, match=rf"a\.zip: .*{message}"):
        Landmarker(path)
