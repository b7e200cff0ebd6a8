import numpy as np
import pytest

from data_prep.datasets.annotations import read_grey_image
from data_prep.datasets.registry import W300
from edgemark.geometry.boxes import get_bounding_box, get_box_centre, get_box_size
from tools.evaluation.robustness import PERTURBATIONS, apply_perturbation


@pytest.fixture(scope="module")
def faces(synthetic_data):
    return W300.read(synthetic_data, "test")[:1]


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_perturbation_keeps_the_box_on_the_face(faces, name):
    (face,) = apply_perturbation(PERTURBATIONS[name], faces)
    bounds = get_bounding_box(face.points)
    assert np.linalg.norm(get_box_centre(face.box) - get_box_centre(bounds)) < 0.4 * get_box_size(bounds)
    assert read_grey_image(face.image).dtype == np.uint8
