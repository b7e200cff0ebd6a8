import re

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from data_prep.formats.pts import read_pts, write_pts
from edgemark import EdgemarkError
from tests.data_prep.label_files import NUMBER_PATTERN, TEXT_VARIANTS, assert_matches_reference_parser, corrupted_texts

PTS = "version: 1\nn_points:  2\n{\n1 1\n10.5 20\n}\n"


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_read_pts_accepts_text_variants(write_label_file, variant):
    assert read_pts(write_label_file(TEXT_VARIANTS[variant](PTS))).tolist() == [[0, 0], [9.5, 19]]


@given(st.lists(st.tuples(st.floats(-1e4, 1e4), st.floats(-1e4, 1e4)), min_size=1, max_size=70))
def test_pts_round_trip(write_label_file, points):
    path = write_label_file("")
    write_pts(path, np.array(points))
    assert read_pts(path) == pytest.approx(np.array(points), abs=6e-4)


def parse_with_regex(text):
    header_lines, point_line = r"(?:(?![{}]\n).*\n)*", rf"{NUMBER_PATTERN} +{NUMBER_PATTERN}\n"
    match = re.fullmatch(rf"{header_lines}n_points\s*:\s*(\d+)\n{header_lines}{{\n((?:{point_line})*)}}\n", text)
    if not match or match[2].count("\n") != int(match[1]):
        return None
    return [[float(field) - 1 for field in line.split()] for line in match[2].splitlines()]


@given(corrupted_texts(PTS))
@example(PTS.replace("10.5", "-.5"))
@example(PTS.replace("1 1\n", ""))
def test_corrupted_pts_file_is_parsed_by_its_grammar_or_rejected(write_label_file, text):
    assert_matches_reference_parser(lambda path: read_pts(path).tolist(), parse_with_regex, write_label_file(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PTS.replace("  2", " 3"), "n_points is 3, but the file has 2 points"),
        (PTS.replace("10.5", "10,5"), "line 5: expected 2 numbers"),
        (PTS.replace("10.5", "nan"), "line 5: expected 2 numbers"),
        (PTS + PTS, "line 7: expected nothing after"),
        (PTS[:-3], "between a line with {"),
    ],
)
def test_invalid_pts_file_error_names_the_cause(write_label_file, text, message):
    with pytest.raises(EdgemarkError, match=message):
        read_pts(write_label_file(text))
