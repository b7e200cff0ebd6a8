import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from data_prep.datasets.mtfl import read_mtfl
from edgemark import EdgemarkError
from tests.data_prep.label_files import TEXT_VARIANTS

ROW = " net\\my face_1.jpg 1 2 3 4 5 11 12 13 14 15 1 2 1 3\n"


@pytest.fixture(scope="module")
def read_list_file(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("mtfl")
    (data_directory / "mtfl" / "net").mkdir(parents=True)
    (data_directory / "mtfl" / "net" / "my face_1.jpg").touch()

    def read_list_file(text):
        (data_directory / "mtfl" / "training.txt").write_bytes(text.encode())
        return read_mtfl(data_directory, "train")

    return read_list_file


@pytest.mark.parametrize("variant", [variant for variant in TEXT_VARIANTS if variant != "tabs"])
def test_read_mtfl_accepts_text_variants(read_list_file, variant):
    (face,) = read_list_file(TEXT_VARIANTS[variant](ROW))
    assert face.points.tolist() == [[0, 10], [1, 11], [2, 12], [3, 13], [4, 14]]
    assert face.image_id == "my face"


@given(st.integers(0, len(ROW)), st.text(max_size=3))
@example(ROW.index("5"), "7.5")
def test_corrupted_row_gives_its_written_coordinates_or_an_error_that_names_the_file(read_list_file, index, text):
    row = ROW[:index] + text + ROW[index + 1 :]
    try:
        (face,) = read_list_file(row)
    except EdgemarkError as error:
        message = str(error)
    else:
        coordinates = [float(field) - 1 for field in row.partition(".jpg")[2].split()[:-4]]
        assert (face.image.name, face.points.T.ravel().tolist()) == ("my face_1.jpg", coordinates)
        return
    assert "training.txt" in message
