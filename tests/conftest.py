import os
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

import pytest
from hypothesis import settings

from edgemark import Landmarker
from edgemark.io.image.reader import read_image
from tests.support import ASTRONAUT, compute_mean_distance

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def landmarker():
    return Landmarker(threads=1)


@pytest.fixture(scope="session")
def astronaut():
    return read_image(ASTRONAUT)


@pytest.fixture(scope="session")
def face_image(astronaut):
    """The crop around the face. It is not square, so that a wrong rotation changes its shape."""
    return astronaut[:256, 64:384]


@pytest.fixture(scope="session")
def assert_finds_face(landmarker, face_image):
    """Asserts that an image gives one face, with the points of `expected`, by default those of `face_image`."""

    def assert_finds_face(image, expected=face_image):
        (face,), (expected_face,) = landmarker(image), landmarker(expected)
        assert compute_mean_distance(face.points, expected_face.points) < 0.5

    return assert_finds_face


@pytest.fixture(scope="session")
def synthetic_data(tmp_path_factory):
    from data_prep.synthetic.faces import ensure_synthetic_data  # `make test-floors` runs without the training extras

    return ensure_synthetic_data(tmp_path_factory.mktemp("synthetic") / "data")


@pytest.fixture(scope="session")
def synthetic_lmdbs(synthetic_data, tmp_path_factory):
    from tools.experiments.synthetic_lmdbs import build_synthetic_lmdbs

    return build_synthetic_lmdbs(synthetic_data, tmp_path_factory.mktemp("lmdbs"))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("DATA"):
        pytest.skip("DATA= is not set")
    return Path(os.environ["DATA"]).expanduser()
