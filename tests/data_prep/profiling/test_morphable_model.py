import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from data_prep.profiling.morphable_model import read_obj
from edgemark import EdgemarkError

VERTEX, TRIANGLE, IGNORED = "v 1 2 3", "f 1 2 3", "s off"
INVALID_LINES = ["v 1 2", "v nan 1 1", "f 0 1 2", "f 1 x", "f"]


def test_read_obj_triangulates_polygons(write_label_file):
    text = "\ufeff# a comment\r\nv 0 0 0\nv 1 0 0\nvt 0 0\nv 1 1 0\nv 0 1 .5\nf 1/1 2/1/1 3//1 4\n"
    vertices, triangles = read_obj(write_label_file(text))
    assert (vertices[3].tolist(), triangles.tolist()) == ([0, 1, 0.5], [[0, 1, 2], [0, 2, 3]])


@given(st.lists(st.sampled_from([VERTEX, TRIANGLE, IGNORED, *INVALID_LINES])))
@example([VERTEX, VERTEX, IGNORED, VERTEX, TRIANGLE])
def test_read_obj_returns_a_valid_mesh_or_names_the_first_invalid_line(write_label_file, lines):
    path = write_label_file("\n".join(lines))
    invalid_numbers = [
        number
        for number, line in enumerate(lines, 1)
        if line in INVALID_LINES or (line == TRIANGLE and lines[:number].count(VERTEX) < 3)
    ]
    if invalid_numbers:
        with pytest.raises(EdgemarkError, match=f"{path.name}, line {invalid_numbers[0]}:"):
            read_obj(path)
    else:
        vertices, triangles = read_obj(path)
        assert vertices.tolist() == [[1, 2, 3]] * lines.count(VERTEX)
        assert triangles.tolist() == [[0, 1, 2]] * lines.count(TRIANGLE)
