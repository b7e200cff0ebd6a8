"""The digest that identifies a test set."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from data_prep.datasets.aflw import AflwFace
from data_prep.datasets.annotations import DetectionSample, LabelledFace
from tools.evaluation.data_digest import compute_data_digest

POINTS, BOX = np.array([[1.0, 2.0], [np.nan, np.nan]]), np.array([0.0, 0.0, 4.0, 4.0])


@pytest.fixture
def samples(tmp_path):
    (image := tmp_path / "image.jpg").write_bytes(b"image content")
    return {
        "file": LabelledFace(image, "ibug", "id", POINTS, BOX),
        "array": LabelledFace(np.zeros((2, 3), np.uint8), "test", "id", POINTS, BOX),
        "aflw": AflwFace(image, POINTS, BOX.reshape(2, 2), np.zeros(3)),
        "detection": DetectionSample(image, BOX[None], np.array([True])),
    }


def test_digest_is_independent_of_paths_and_order(samples, tmp_path):
    (copy := tmp_path / "elsewhere" / "renamed.jpg").parent.mkdir()
    shutil.copy(samples["file"].image, copy)
    moved = [sample if name == "array" else replace(sample, image=copy) for name, sample in samples.items()]
    assert compute_data_digest(moved[::-1]) == compute_data_digest(samples.values())


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("file", {"points": POINTS + 0.001}),
        ("file", {"box": BOX + 1}),
        ("file", {"subset": "lfpw/testset"}),
        ("array", {"image": np.ones((2, 3), np.uint8)}),
        ("array", {"image": np.zeros((3, 2), np.uint8)}),
        ("aflw", {"angles": np.ones(3)}),
        ("detection", {"boxes": BOX[None] + 1}),
        ("detection", {"valid": np.array([False])}),
    ],
)
def test_digest_depends_on_each_field_that_is_scored(samples, name, change):
    assert compute_data_digest([replace(samples[name], **change)]) != compute_data_digest([samples[name]])


def test_digest_depends_on_the_image_file_and_on_the_sample_count(samples):
    face = samples["file"]
    digests = {compute_data_digest([face]), compute_data_digest([face, face])}
    face.image.write_bytes(b"other content")
    assert len({*digests, compute_data_digest([face])}) == 3
