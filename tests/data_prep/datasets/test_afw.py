import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.datasets.afw import read_afw
from edgemark import EdgemarkError
from tests.data_prep.official_files import write_afw

BOXES = st.tuples(*(st.integers(start, start + 99) for start in (-20, 100, 200, 300))).map(list)


@settings(max_examples=15)
@given(st.lists(st.lists(BOXES, max_size=3), min_size=1, max_size=5))
def test_matlab_file_round_trip(tmp_path_factory, boxes_by_image):
    data_directory = tmp_path_factory.mktemp("data")
    expected = {f"{index}.jpg": boxes for index, boxes in enumerate(boxes_by_image)}
    write_afw(data_directory / "testimages", expected)
    assert {sample.image.name: sample.boxes.tolist() for sample in read_afw(data_directory)} == expected


def test_invalid_downloads_are_rejected(tmp_path):
    with pytest.raises(EdgemarkError, match=r"has no anno\.mat or boxes\.csv"):
        read_afw(tmp_path)
    write_afw(directory := tmp_path / "testimages", {"1.jpg": [[9, 0, 1, 9]]})
    with pytest.raises(EdgemarkError, match=r"image 1\.jpg: expected finite x1 < x2"):
        read_afw(tmp_path)
    write_afw(directory, {"1.jpg": [[0, 0, 9, 9]]})
    (directory / "1.jpg").unlink()
    with pytest.raises(EdgemarkError, match=r"1\.jpg: listed in anno\.mat"):
        read_afw(tmp_path)
    (directory / "anno.mat").write_text("<html>")
    with pytest.raises(EdgemarkError, match=r"cannot be read as AFW's MATLAB v7\.3 file"):
        read_afw(tmp_path)
