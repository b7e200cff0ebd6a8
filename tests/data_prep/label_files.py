"""Helpers for testing the readers of text label files."""

import re

import pytest
from hypothesis import strategies as st

from edgemark import EdgemarkError

NUMBER_PATTERN = r"-?(?:\d+\.?\d*|\.\d+)"
TEXT_VARIANTS = {
    "unchanged": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "no final newline": str.rstrip,
}


def corrupted_texts(text):
    """Returns a strategy that replaces a short span of `text` with a few random characters."""
    return st.builds(
        lambda start, length, replacement: text[:start] + replacement + text[start + length :],
        st.integers(0, len(text) - 1),
        st.integers(0, 9),
        st.text('0123456789-.,{}"\n xé', max_size=5),
    )


def assert_matches_reference_parser(read, parse_reference, path):
    """Asserts that `read(path)` equals the reference's result or, if that is None, raises an error that names `path`.

    `parse_reference` gets the text without blank lines and without whitespace around each line.
    """
    lines = (line.strip() for line in path.read_bytes().decode().split("\n"))
    expected = parse_reference("".join(f"{line}\n" for line in lines if line))
    if expected is None:
        with pytest.raises(EdgemarkError, match=re.escape(str(path))):
            read(path)
    else:
        assert read(path) == expected
