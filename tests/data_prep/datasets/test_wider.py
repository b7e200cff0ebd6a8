import re

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from data_prep.datasets.wider import read_annotations, read_official_validation
from edgemark import EdgemarkError
from tests.data_prep.label_files import NUMBER_PATTERN, TEXT_VARIANTS, assert_matches_reference_parser, corrupted_texts

ANNOTATIONS = (
    "a/one.jpg\n3\n10 20 30 40 0 0 0 0 0 0 \n5 5 9 9 2 0 0 1 0 0 \n7 7 0 4 0 0 0 0 0 0 \n"
    "a/none.jpg\n0\n0 0 0 0 0 0 0 0 0 0 \n"
    "b/last.jpg\n1\n1 2 3 4 0 0 0 0 0 0 \n"
)


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_read_annotations_accepts_text_variants(write_label_file, variant):
    path = write_label_file(TEXT_VARIANTS[variant](ANNOTATIONS))
    first, empty, last = read_annotations(path, path.parent)
    assert first.boxes.tolist() == [[9.5, 19.5, 39.5, 59.5], [4.5, 4.5, 13.5, 13.5]]
    assert first.valid.tolist() == [True, False]
    assert empty.boxes.shape == (0, 4)
    assert last.image == path.parent / "b" / "last.jpg"


def test_heavily_occluded_faces_are_valid_only_with_include_occluded(write_label_file):
    path = write_label_file("a.jpg\n2\n1 1 9 9 0 0 0 0 2 0\n1 1 9 9 0 0 0 0 1 0\n")
    assert read_annotations(path, path)[0].valid.tolist() == [True, True]
    assert read_annotations(path, path, include_occluded=False)[0].valid.tolist() == [False, True]


@given(st.lists(st.lists(st.tuples(*[st.integers(1, 999)] * 4), max_size=4), min_size=1, max_size=5))
def test_annotations_round_trip(write_label_file, images):
    text = "".join(
        f"{index}.jpg\n{len(boxes)}\n" + "".join("{} {} {} {} 0 0 0 0 0 0\n".format(*box) for box in boxes or [[0] * 4])
        for index, boxes in enumerate(images)
    )
    path = write_label_file(text)
    actual = [
        [(x1 + 0.5, y1 + 0.5, x2 - x1, y2 - y1) for x1, y1, x2, y2 in sample.boxes]
        for sample in read_annotations(path, path)
    ]
    assert actual == images


def parse_with_regex(text):
    """Returns each image's boxes and their validity."""
    entry = rf".*\.jpg\n(\d+)\n((?:(?:{NUMBER_PATTERN} +){{9}}{NUMBER_PATTERN}\n)+)"
    if not re.fullmatch(f"(?:{entry})+", text):
        return None
    images = []
    for count, lines in re.findall(entry, text):
        rows = [[*map(float, line.split())] for line in lines.splitlines()]
        if len(rows) != max(int(count), 1):
            return None
        rows = [row for row in rows[: int(count)] if min(row[2:4]) > 0]
        boxes = [[x - 0.5, y - 0.5, x - 0.5 + width, y - 0.5 + height] for x, y, width, height, *_ in rows]
        images.append((boxes, [row[7] == 0 for row in rows]))
    return images


@given(corrupted_texts(ANNOTATIONS))
@example(ANNOTATIONS.replace("10 20", "-1 2.5"))
@example(ANNOTATIONS.replace("10 20", "1020"))
def test_corrupted_annotations_are_parsed_by_their_grammar_or_rejected(write_label_file, text):
    def read(path):
        return [(sample.boxes.tolist(), sample.valid.tolist()) for sample in read_annotations(path, path)]

    assert_matches_reference_parser(read, parse_with_regex, write_label_file(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ANNOTATIONS.replace("\n3\n", "\n2\n"), "line 5: expected the name"),
        (ANNOTATIONS.replace("\n3\n", "\n4\n"), "line 6: expected 10 numbers"),
        (ANNOTATIONS.replace("\n1\n", "\n2\n"), "line 10: the file ends after 1"),
    ],
)
def test_wrong_face_count_error_names_the_line(write_label_file, text, message):
    path = write_label_file(text)
    with pytest.raises(EdgemarkError, match=message):
        read_annotations(path, path)


def test_real_difficulty_levels_are_nested_and_match_the_annotation_file(real_data):
    levels, directory = read_official_validation(real_data), real_data / "wider_face"
    annotation_path = directory / "wider_face_split" / "wider_face_val_bbx_gt.txt"
    samples = read_annotations(annotation_path, directory / "WIDER_val" / "images")
    boxes = {sample.image: sample.boxes for sample in samples}
    for easy, medium, hard in zip(*levels.values(), strict=True):
        assert (easy.valid <= medium.valid).all() & (medium.valid <= hard.valid).all()
        assert all(np.abs(boxes[hard.image] - box).max(axis=1).min() < 2.1 for box in hard.boxes[hard.valid])
