import shutil

import pytest
from PIL import Image
from scipy.io import loadmat

from data_prep.datasets import w300
from data_prep.datasets.registry import HELEN, W300
from edgemark import EdgemarkError


def test_read_subset_accepts_png_and_a_space_in_a_file_name(synthetic_data, tmp_path):
    """The official download has both."""
    for name in ("ibug", "Bounding Boxes"):
        shutil.copytree(synthetic_data / "300w" / name, tmp_path / "300w" / name)
    directory = tmp_path / "300w" / "ibug"
    Image.open(directory / "1000_1.jpg").save(directory / "1000 _1.png")
    (directory / "1000_1.jpg").unlink()
    (directory / "1000_1.pts").rename(directory / "1000 _1.pts")
    face = w300.read_subset(tmp_path, "ibug")[0]
    entry = loadmat(w300.get_boxes_path(tmp_path, "ibug"), simplify_cells=True)["bounding_boxes"][0]
    assert face.image.name == "1000 _1.png"
    assert face.box == pytest.approx(entry["bb_detector"] - 1)

    face.image.unlink()
    with pytest.raises(EdgemarkError, match=r"1000 _1\.pts: no \.jpg or \.png"):
        w300.read_subset(tmp_path, "ibug")


@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_helen_split_is_the_helen_part_of_the_300w_split(synthetic_data, split):
    expected = [face.image for face in W300.read(synthetic_data, split) if face.subset.startswith("helen")]
    assert [face.image for face in HELEN.read(synthetic_data, split)] == expected
