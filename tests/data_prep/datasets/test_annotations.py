from PIL import Image

from data_prep.datasets.annotations import read_grey_image


def test_read_grey_image_ignores_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (30, 20)).save(tmp_path / "rotated.jpg", exif=exif)
    assert read_grey_image(tmp_path / "rotated.jpg").shape == (20, 30)
