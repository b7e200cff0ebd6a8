"""The model zoo, its cards and its example, on whichever `caffe` is first on PYTHONPATH."""

import ast
import hashlib
import json
import re
import runpy
import sys
import zipfile
from contextlib import chdir
from dataclasses import replace
from functools import cache

import caffe
import numpy as np
import pytest
from google.protobuf import text_format
from PIL import Image
from threadpoolctl import threadpool_limits

from edgemark import Landmarker
from edgemark.backends.pycaffe import caffe_pb2
from edgemark.errors import EdgemarkError
from edgemark.io.model_files import BUNDLED_DETECTOR, BUNDLED_MODELS, read_archive_metadata
from edgemark.models.detector import apply_weighted_nms
from edgemark.transforms.pyramid import ImagePyramid
from tests.support import ASTRONAUT, PARITY_TOLERANCE, ROOT
from tools.export.__main__ import main
from tools.export.onnx_export import write_model_archive
from tools.export.zoo import write_zoo

EXAMPLE = ROOT / "examples" / "eemd_cascade.py"
FIXTURES = ROOT / "tests" / "fixtures" / "version_1"
BOX = (178, 82, 272, 176)  # around the astronaut's landmarks
# In image pixels, of which a crop pixel of BOX spans at least one. The library's 8-bit block averaging rounds some
# pixels to the adjacent grey level, and the back ends sum float32 values in different orders.
TOLERANCE = PARITY_TOLERANCE

create_roi = runpy.run_path(EXAMPLE.with_name("preprocessing.py"))["create_roi"]


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("zoo")
    with pytest.MonkeyPatch.context() as monkeypatch, threadpool_limits(1):
        monkeypatch.setattr(sys, "argv", ["export", "--out", str(directory)])
        main()
        monkeypatch.syspath_prepend(directory)  # the cards and the example import the exported preprocessing.py
        yield directory
    sys.modules.pop("preprocessing", None)


@pytest.fixture(scope="module")
def eemd():
    return Landmarker("eemd", threads=1)


def read_card_code(directory):
    (code,) = re.findall(r"```python\n(.*?)```", (directory / "readme.md").read_text(), re.DOTALL)
    return code


@cache
def load_card(directory):
    """Executes a card's code, and returns its `predict`."""
    with chdir(directory.parent):
        exec(read_card_code(directory), namespace := {})
    return namespace["predict"]


def load_entry(zoo, entry):
    return load_card((zoo / entry["prototxt"]).parent)


def predict_with_stages(manifest_path, image, box):
    roi = create_roi(box)
    for entry in json.loads(manifest_path.read_text())["stages"]:
        points, roi = load_entry(manifest_path.parent, entry)(image, roi)
    return points


def select_pose_class(landmarker, manifest, class_name, monkeypatch):
    """Replaces the library's classifier, as the only portrait is frontal. Returns the one-hot probabilities."""
    probabilities = np.array([[entry["name"] == class_name for entry in manifest["classes"]]], float)
    monkeypatch.setattr(landmarker.landmark_model, "_classifier", lambda _: [probabilities])
    return probabilities


def write_renamed_model(path, member_names):
    """Writes the two-stage fixture with `member_names` as the names of its nets."""
    source = FIXTURES / "multi_stage.zip"
    metadata = read_archive_metadata(source)
    nets = {name: zipfile.Path(source, member) for name, member in zip(member_names, metadata.nets, strict=True)}
    write_model_archive(replace(metadata, nets=member_names), nets, path)
    return path


def test_each_bundled_net_is_written_once(zoo):
    stems = {BUNDLED_DETECTOR.stem}
    for path in BUNDLED_MODELS.values():
        members = zipfile.Path(path).iterdir() if zipfile.is_zipfile(path) else [path]
        stems |= {member.stem for member in members if member.suffix == ".onnx"}
    assert {path.name for path in zoo.glob("*/*.caffemodel")} == {f"{stem}.caffemodel" for stem in stems}
    fast, accurate = (json.loads((zoo / f"{name}.json").read_text())["stages"] for name in ("fast", "accurate"))
    assert fast == accurate[:1]


def test_front_matter_identifies_weights_and_caffe_commit(zoo):
    (built_commit,) = re.findall(r"^COMMIT=(\w+)", (ROOT / "docker" / "build_caffe.sh").read_text(), re.MULTILINE)
    for path in zoo.glob("*/*.caffemodel"):
        front_matter = path.with_name("readme.md").read_text().split("---\n")[1]
        fields = dict(re.findall(r'^(\w+): "?(.*?)"?$', front_matter, re.MULTILINE))
        assert (fields["name"], fields["caffemodel"]) == (path.parent.name, path.name)
        assert all(fields[name] == hashlib.new(name, path.read_bytes()).hexdigest() for name in ("sha1", "sha256"))
        assert fields["caffe_commit"].startswith(built_commit)
        assert fields["license"].startswith("Non-commercial")


def test_training_table_lists_runs_from_pretrained_weights_to_last(zoo, landmarker):
    _, _, first_row, *_, last_row = re.findall(r"^\|.*", (zoo / "accurate-net/readme.md").read_text(), re.MULTILINE)
    assert "ImageNet" in first_row
    assert f"| {landmarker.landmark_model.nets[-1].metadata.training['samples_seen']} |" in last_row


def test_deploy_nets_use_only_stock_layers_and_settings(zoo):
    # The patches add no setting and no layer type, so this build parses what stock Caffe does.
    patches = "".join(path.read_text() for path in (ROOT / "docker" / "patches").glob("*.patch"))
    assert not re.search(r"^\+\+\+ .*\.proto\b|^\+.*REGISTER_LAYER", patches, re.MULTILINE)
    for path in zoo.glob("*/deploy.prototxt"):
        for layer in text_format.Parse(path.read_text(), caffe_pb2.NetParameter()).layer:
            assert layer.type in set(caffe.layer_type_list()) - {"Python"}
            assert not layer.HasField("phase")  # with which the library selects a patched convolution


def test_cards_and_example_do_not_import_the_project(zoo):
    sources = [EXAMPLE.read_text(), (zoo / "preprocessing.py").read_text()]
    sources += [read_card_code(path.parent) for path in zoo.glob("*/readme.md")]
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module.partition(".")[0] for node in nodes if isinstance(node, ast.ImportFrom)}
    assert modules - sys.stdlib_module_names == {"caffe", "numpy", "PIL", "preprocessing"}


@pytest.mark.parametrize("name", ["sdn", "sdn-cofw"])
def test_single_net_card_gives_library_points(zoo, astronaut, name):
    image = astronaut[70:, 170:]  # the crop extends beyond the border
    box = np.subtract(BOX, (170, 70, 170, 70))
    (expected,) = Landmarker(name, threads=1)(image, [box])
    np.testing.assert_allclose(load_card(zoo / name)(image, create_roi(box))[0], expected.points, atol=TOLERANCE)


# ONNX Runtime computes accurate-net in int8, so the float32 reference for `accurate` is the Caffe back end.
@pytest.mark.parametrize(("name", "backend", "scale"), [("fast", "onnx", 3), ("accurate", "caffe", 1)])
def test_multi_stage_cards_give_library_points(zoo, astronaut, name, backend, scale):
    rotated = Image.fromarray(astronaut[:256, :352]).rotate(20, Image.Resampling.BILINEAR, center=(225, 129))
    image, box = np.asarray(rotated.resize((352 * scale, 256 * scale))), np.multiply(BOX, scale)
    (expected,) = Landmarker(name, backend, threads=1)(image, [box])
    points = predict_with_stages(zoo / f"{name}.json", image, box)
    np.testing.assert_allclose(points, expected.points, atol=TOLERANCE * scale)


def test_detector_card_gives_library_box(zoo, landmarker, face_image):
    min_face = 56  # the library then runs one scale
    expected_boxes, expected_scores = landmarker.detector(ImagePyramid(face_image), min_face)
    boxes, scores = apply_weighted_nms(*load_card(zoo / "detector")(face_image, min_face))
    assert len(boxes) == 1
    np.testing.assert_allclose(boxes, expected_boxes, atol=TOLERANCE * min_face / 14)
    np.testing.assert_allclose(scores, expected_scores, atol=1e-3)


def test_example_reorders_points_of_flipped_class(zoo, eemd, astronaut, monkeypatch):
    manifest = json.loads((zoo / "eemd.json").read_text())
    probabilities = select_pose_class(eemd, manifest, "-15to45up", monkeypatch)
    cascade = runpy.run_path(EXAMPLE)["EemdCascade"](zoo / "eemd.json")
    run_net = cascade._run_net
    cascade._run_net = lambda entry, data: [probabilities] if entry == manifest["classifier"] else run_net(entry, data)
    (expected,) = eemd(astronaut, [BOX])
    np.testing.assert_allclose(cascade.predict_points(astronaut, BOX)[1], expected.points, atol=TOLERANCE)


def test_cascade_cards_give_library_points_in_profile(zoo, eemd, astronaut, monkeypatch):
    manifest = json.loads((zoo / "eemd.json").read_text())
    entry = manifest["classes"][select_pose_class(eemd, manifest, "-70to90down", monkeypatch).argmax()]
    arguments = astronaut, create_roi(BOX), entry["flip"]
    contour_map = load_entry(zoo, entry["cdn"])(*arguments, entry["local_windows"])
    _, features, matrix = load_entry(zoo, entry["mdn"])(*arguments, contour_map)
    points = load_entry(zoo, entry["head"])(features, matrix)[entry["flip_indices"]]
    (expected,) = eemd(astronaut, [BOX])
    assert entry["markup"] == expected.markup == "menpo39"
    np.testing.assert_allclose(points, expected.points, atol=TOLERANCE)


def test_example_prints_and_draws_library_points(zoo, eemd, astronaut, tmp_path, monkeypatch, capsys):
    arguments = [EXAMPLE, zoo / "eemd.json", ASTRONAUT, "--box", *BOX, "--draw", tmp_path / "drawn.png"]
    monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
    runpy.run_path(EXAMPLE, run_name="__main__")
    output, (expected,) = json.loads(capsys.readouterr().out), eemd(astronaut, [BOX])
    np.testing.assert_allclose(output["points"], expected.points, atol=TOLERANCE)
    with Image.open(tmp_path / "drawn.png") as drawn:
        assert drawn.getpixel(tuple(map(round, output["points"][30]))) == (0, 255, 0)

    manifest = json.loads((zoo / "eemd.json").read_text())
    probabilities = load_entry(zoo, manifest["classifier"])(astronaut, create_roi(BOX))
    assert manifest["classes"][probabilities.argmax()]["name"] == output["pose_class"]


@pytest.mark.usefixtures("zoo")
@pytest.mark.parametrize("file_name", ["custom_markup.zip", "single_net.onnx"])
def test_cards_of_user_model_give_library_points(tmp_path, astronaut, file_name):
    write_zoo([FIXTURES / file_name], None, tmp_path)
    (expected,) = Landmarker(FIXTURES / file_name, "caffe", threads=1)(astronaut, [BOX])
    if manifests := list(tmp_path.glob("*.json")):
        points = predict_with_stages(*manifests, astronaut, BOX)
    else:
        points, _ = load_card(*tmp_path.glob("*/"))(astronaut, create_roi(BOX))
    np.testing.assert_allclose(points, expected.points, atol=TOLERANCE * 4)  # a crop pixel spans about 4 image pixels


def test_member_names_stay_inside_output_directory(tmp_path):
    model_path = write_renamed_model(tmp_path / "model.zip", ["../../first.onnx", "...onnx"])
    output_directory = tmp_path / "parent" / "out" / "zoo"
    write_zoo([model_path], None, output_directory)
    outside = [path for path in tmp_path.rglob("*") if path.is_file() and not path.is_relative_to(output_directory)]
    assert outside == [model_path]
    assert len(list(output_directory.glob("*/*.caffemodel"))) == 2


def test_user_model_replaces_no_file_of_a_model_with_the_same_names(tmp_path):
    model_path = write_renamed_model(tmp_path / "fast.zip", ["fast-net.onnx", "other/fast-net.onnx"])
    write_zoo([BUNDLED_MODELS["fast"]], None, tmp_path / "zoo")
    contents = {path: path.read_bytes() for path in (tmp_path / "zoo").rglob("*.*")}
    write_zoo([model_path], None, tmp_path / "zoo")
    assert all(path.read_bytes() == content for path, content in contents.items())
    assert len(list(tmp_path.glob("zoo/*/*.caffemodel"))) == 3


def test_unreadable_model_raises_and_writes_nothing(tmp_path):
    source = FIXTURES / "multi_stage.zip"
    nets = {"first.onnx": zipfile.Path(source, "first.onnx")}
    write_model_archive(read_archive_metadata(source), nets, tmp_path / "incomplete.zip")
    for path, message in [(tmp_path / "incomplete.zip", r"second\.onnx"), (BUNDLED_DETECTOR, "kind is 'detector'")]:
        with pytest.raises(EdgemarkError, match=message):
            write_zoo([path], None, tmp_path / "zoo")
    assert not (tmp_path / "zoo").exists()
