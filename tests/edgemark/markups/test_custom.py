import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from edgemark import EdgemarkError
from edgemark.markups.custom import resolve_markup

DEFINITION = {"mirror": [1, 0, 2], "normaliser": [0, 1]}
POINTS = np.array([[0.0, 0], [9, 2], [4, 7]])
toml_values = st.recursive(
    st.integers(-1, 3) | st.booleans() | st.floats() | st.sampled_from(["box", ""]),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.just("part"), values),
)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ({"mirror": [2, 1, 3]}, "counted from 0 to 2"),
        ({"mirror": [1, 2, 0]}, "takes point 0 to 1, but 1 to 2"),
        ({"normaliser": [1, 1]}, "two points"),
        ({"normalizer": "box"}, "'normalizer' is none of"),
        ({"name": "=1+1"}, "starts with a letter"),
        ({"name": "ibug68"}, "none of ibug68"),
        ({"parts": {"eye": [0, 3]}}, "parts.eye"),
    ],
)
def test_invalid_definition_error_names_the_origin_and_the_cause(override, message):
    with pytest.raises(EdgemarkError, match=f"^origin: .*{message}"):
        resolve_markup(DEFINITION | override, "origin")


def is_index_list(value):
    return isinstance(value, list) and {*map(repr, value)} <= {"0", "1", "2"} and len(value) > 0


def is_valid_override(key, value):
    """Returns whether DEFINITION stays valid with one of `toml_values` under `key`."""
    if key == "name":
        return value == "box"
    if key == "mirror":  # the involutions of two or three points
        return is_index_list(value) and value in ([0, 1], [1, 0], [0, 1, 2], [0, 2, 1], [1, 0, 2], [2, 1, 0])
    if key == "normaliser":
        return value == "box" or (is_index_list(value) and len(value) == len({*value}) == 2)
    return not value or (isinstance(value, dict) and is_index_list(value["part"]))


@given(st.sampled_from(["name", "mirror", "normaliser", "parts"]), toml_values)
@example("mirror", [1, 0])
@example("mirror", [True, False])
@example("normaliser", [2, 1])
@example("normaliser", "box")
@example("parts", {"part": [2, 0]})
def test_definition_is_accepted_exactly_when_valid_and_then_has_its_meaning(key, value):
    definition = DEFINITION | {key: value}
    if not is_valid_override(key, value):
        with pytest.raises(EdgemarkError, match=f"^origin: {key}"):
            resolve_markup(definition, "origin")
        return
    markup = resolve_markup(definition, "origin")
    points, normaliser = POINTS[: len(definition["mirror"])], definition["normaliser"]
    assert markup.flip_points(points, 10).tolist() == [[9 - x, y] for x, y in points[definition["mirror"]]]
    expected = math.sqrt(9 * 7) if normaliser == "box" else math.dist(*points[normaliser])
    assert markup.compute_normaliser(points, markup.default_normaliser) == pytest.approx(expected)
    assert markup.parts.keys() == (definition.get("parts") or {}).keys()
