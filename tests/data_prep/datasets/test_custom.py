import shutil

import numpy as np
import pytest

from data_prep.datasets.custom import find_label_files, read_labelled_images, read_markup_definition
from data_prep.formats.pts import write_pts
from edgemark import EdgemarkError
from edgemark.markups.custom import resolve_markup
from edgemark.markups.markup import Part


def write_files(directory, names):
    """Writes three points to each .pts file, and one distinct byte to each other file."""
    for index, name in enumerate(names):
        (path := directory / name).parent.mkdir(exist_ok=True)
        if path.suffix.lower() == ".pts":
            write_pts(path, np.array([[0.0, 0], [9, 0], [4, 7]]))
        else:
            path.write_bytes(bytes([index]))
    return directory


def test_markup_file_may_have_a_byte_order_mark_and_crlf(tmp_path):
    lines = ["\ufeffmirror = [1, 0, 2]", "", 'normaliser = "box"', "[parts]", "ring = [0, 1, 2, 0]", "tip = [2]"]
    (tmp_path / "markup.toml").write_bytes("\r\n".join(lines).encode())
    markup = resolve_markup(read_markup_definition(tmp_path), "markup.toml")
    assert (markup.name, markup.flip_indices, markup.default_normaliser) == ("own", (1, 0, 2), "box")
    assert markup.parts == {"ring": Part([0, 1, 2], closed=True), "tip": Part([2])}


def test_label_files_are_matched_to_their_images(tmp_path):
    names = "a.JPG a.PTS a.face1.pts b.v2.png b.v2.pts c.jpg c.png c.png.pts unlabelled.jpg ._a.pts in/a.heic in/a.pts"
    labels = find_label_files(write_files(tmp_path, names.split()))
    assert {str(image.relative_to(tmp_path)): [path.name for path in paths] for image, paths in labels.items()} == {
        "a.JPG": ["a.PTS", "a.face1.pts"],
        "b.v2.png": ["b.v2.pts"],
        "c.png": ["c.png.pts"],
        "in/a.heic": ["a.pts"],
    }


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("a.jpg", "contains no .pts files"),
        ("a.pts", "no image in its directory"),
        ("a.jpg a.png a.pts", "could belong to a.jpg and a.png"),
        ("a.jpg a.pts", "has 3 points, which .*markup.toml must describe"),
    ],
)
def test_invalid_directory_error_names_the_cause(tmp_path, names, message):
    with pytest.raises(EdgemarkError, match=message):
        read_markup_definition(write_files(tmp_path, names.split()))


def test_a_tenth_is_held_out_and_duplicates_are_in_the_same_split(tmp_path):
    write_files(tmp_path, [f"a/{index}.{suffix}" for index in range(30) for suffix in ("jpg", "pts")])
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    markup = resolve_markup({"mirror": [1, 0, 2], "normaliser": [0, 1]}, "markup.toml")
    names = [sample.image.name for sample in read_labelled_images(tmp_path, markup) if sample.is_validation]
    assert (len(names), len(set(names))) == (6, 3)
