import pytest

from data_prep.profiling.morphable_model import read_morphable_model


@pytest.fixture(scope="session")
def write_label_file(tmp_path_factory):
    """Returns a function that overwrites one file with a text, without newline translation, and returns its path."""
    path = tmp_path_factory.mktemp("labels") / "labels"

    def write_label_file(text):
        path.write_bytes(text.encode())
        return path

    return write_label_file


@pytest.fixture(scope="session")
def morphable_model(synthetic_data):
    return read_morphable_model(synthetic_data)
