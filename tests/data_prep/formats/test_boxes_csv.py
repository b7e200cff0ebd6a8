import csv
import re

import pytest
from hypothesis import example, given

from data_prep.formats.boxes_csv import read_boxes
from tests.data_prep.label_files import NUMBER_PATTERN, TEXT_VARIANTS, assert_matches_reference_parser, corrupted_texts

CSV = "image,x1,y1,x2,y2\na.jpg,1,2,3,4\n"


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_read_boxes_accepts_text_variants_and_any_column_order(write_label_file, variant):
    path = write_label_file(TEXT_VARIANTS[variant]('x1,y1,x2,y2,Image\n1,2,3,4,"a,b.jpg"\n'))
    assert read_boxes(path) == {"a,b.jpg": [[1, 2, 3, 4]]}


@pytest.mark.parametrize("delimiter", ",;\t")
def test_read_boxes_accepts_spreadsheet_delimiters_and_empty_rows(write_label_file, delimiter):
    text = "image,x1,y1,x2,y2\na.jpg,1,2,3.5,4\n,,,,\n".replace(",", delimiter)
    assert read_boxes(write_label_file(text)) == {"a.jpg": [[1, 2, 3.5, 4]]}


def parse_single_box(text):
    """A span of corrupted_texts is too short to add a valid row, so a valid file has exactly one."""
    rows = [next(csv.reader([line], skipinitialspace=True)) for line in text.splitlines() if line.strip(",")]
    if len(rows) != 2 or len(rows[0]) != len(rows[1]):
        return None
    fields = {name.strip(): value.strip() for name, value in zip(*rows, strict=True)}
    corners = [fields.get(name, "") for name in ("x1", "y1", "x2", "y2")]
    if "image" not in fields or not all(re.fullmatch(NUMBER_PATTERN, corner) for corner in corners):
        return None
    x1, y1, x2, y2 = map(float, corners)
    return {fields["image"]: [[x1, y1, x2, y2]]} if x1 < x2 and y1 < y2 else None


@given(corrupted_texts(CSV))
@example(CSV.replace(",4", ",4.5"))
@example(CSV.replace(",4", ",2"))
def test_corrupted_boxes_file_is_parsed_by_its_grammar_or_rejected(write_label_file, text):
    assert_matches_reference_parser(read_boxes, parse_single_box, write_label_file(text))
