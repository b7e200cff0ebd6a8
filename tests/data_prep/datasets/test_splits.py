"""The real data sets' splits must not leak into each other."""

from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest

from data_prep.datasets.afw import read_afw
from data_prep.datasets.annotations import read_grey_image
from data_prep.datasets.mtfl import read_mtfl
from data_prep.datasets.registry import COFW, W300
from data_prep.datasets.wider import read_wider
from edgemark.markups.builtin import MTFL5
from edgemark.markups.conversion import get_matrix_from_ibug68
from edgemark.transforms.pyramid import ImagePyramid
from edgemark.transforms.roi import RotatedRoi

SPLITS = ("train", "validation", "test")


def compute_descriptors(faces, markup, margin=1.1):
    """Returns aligned, high-pass filtered crops. Duplicates correlate by 0.8 or more, at any crop, scale and colour."""
    descriptors = []
    for face in faces:
        matrix = RotatedRoi.from_points(face.points, markup, margin).get_matrix(32)
        crop = ImagePyramid(read_grey_image(face.image)).warp(matrix, 32, 32).astype(np.float32)
        high_pass = crop - cv2.GaussianBlur(crop, (0, 0), 2)
        descriptors.append(high_pass / np.linalg.norm(high_pass))
    return np.array(descriptors)


def assert_no_duplicates(first, second):
    for descriptors in (first, first[..., ::-1]):
        assert np.tensordot(descriptors, second, [(1, 2), (1, 2)]).max() < 0.79


@pytest.mark.parametrize("dataset", [W300, COFW], ids=lambda dataset: dataset.name)
def test_splits_have_no_duplicate_faces(real_data, dataset):
    descriptors = [compute_descriptors(dataset.read(real_data, split), dataset.markup) for split in SPLITS]
    for first, second in combinations(descriptors, 2):
        assert_no_duplicates(first, second)


def test_mtfl_has_no_duplicate_of_a_300w_test_face(real_data):
    matrix = get_matrix_from_ibug68(MTFL5.name)
    test_faces = [replace(face, points=matrix @ face.points) for face in W300.read(real_data, "test")]
    training_descriptors = compute_descriptors(read_mtfl(real_data, "train"), MTFL5, margin=2.6)
    assert_no_duplicates(training_descriptors, compute_descriptors(test_faces, MTFL5, margin=2.6))


def test_300w_splits_have_disjoint_image_ids(real_data):
    train, validation, test = ({face.image_id for face in W300.read(real_data, split)} for split in SPLITS)
    assert not train & validation
    assert not (train | validation) & test
    assert "helen/296814969" in test


def test_wider_splits_have_disjoint_images(real_data):
    train, validation = ({sample.image for sample in read_wider(real_data, split)} for split in SPLITS[:2])
    assert validation
    assert not train & validation


def test_mtfl_holds_out_about_a_twelfth(real_data):
    train_count, validation_count = (len(read_mtfl(real_data, split)) for split in SPLITS[:2])
    assert validation_count / (train_count + validation_count) == pytest.approx(1 / 12, abs=0.02)


def test_afw_has_its_published_face_count(real_data):
    assert sum(len(sample.boxes) for sample in read_afw(real_data)) == 468
