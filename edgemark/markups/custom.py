"""A markup that a user defines. Its definition is the content of a TOML file, and is stored in the model's metadata."""

import re
from collections.abc import Mapping
from reprlib import repr as abbreviate

from edgemark.errors import EdgemarkError
from edgemark.markups.builtin import MARKUPS
from edgemark.markups.markup import Markup, Part

MAX_POINT_COUNT = 1000
_KEYS = ("name", "mirror", "normaliser", "parts")
_DEFAULT_NAME = "own"

MarkupDefinition = str | Mapping[str, object]  # a built-in markup's name, or an unvalidated table with _KEYS


def resolve_markup(definition: MarkupDefinition, origin: object) -> Markup:
    """Returns the markup of `definition`, or raises an EdgemarkError whose message starts with `origin`."""
    if isinstance(definition, str):
        if definition not in MARKUPS:
            raise EdgemarkError(f"{origin}: has the markup {definition}, which is unknown here; upgrade edgemark")
        return MARKUPS[definition]
    try:
        return _parse_markup(definition)
    except ValueError as error:
        raise EdgemarkError(f"{origin}: {error}") from None


def _parse_markup(definition: Mapping[str, object]) -> Markup:
    if unknown_keys := [key for key in definition if key not in _KEYS]:
        raise ValueError(f"{unknown_keys[0]!r} is none of {', '.join(_KEYS)}")
    name, flip_indices, normaliser, parts = map({"name": _DEFAULT_NAME, **definition}.get, _KEYS)
    if not (isinstance(name, str) and re.fullmatch(r"[^\W\d_][\w-]*", name)) or name in MARKUPS:
        raise ValueError(
            f"name must be one word that starts with a letter, and none of {', '.join(MARKUPS)}, but is {name!r}"
        )
    if not (isinstance(flip_indices, list) and 0 < len(flip_indices) <= MAX_POINT_COUNT):
        raise ValueError(
            f"mirror must list, for each of 1 to {MAX_POINT_COUNT} points, its index in the flipped image, "
            f"but is {abbreviate(flip_indices)}"
        )
    point_count = len(flip_indices)

    def validate_indices(key: str, value: object) -> list[int]:
        if isinstance(value, list) and value and all(type(item) is int and 0 <= item < point_count for item in value):
            return value
        raise ValueError(
            f"{key} must be a list of points, counted from 0 to {point_count - 1}, but is {abbreviate(value)}"
        )

    for index, flipped_index in enumerate(validate_indices("mirror", flip_indices)):
        if flip_indices[flipped_index] != index:
            raise ValueError(
                f"mirror takes point {index} to {flipped_index}, but {flipped_index} to {flip_indices[flipped_index]}"
            )
    normaliser_indices = validate_indices("normaliser", normaliser) if isinstance(normaliser, list) else []
    if normaliser != "box" and not len({*normaliser_indices}) == len(normaliser_indices) == 2:
        raise ValueError(
            f'normaliser must be two points, whose distance divides an error, or "box", but is {abbreviate(normaliser)}'
        )
    if not isinstance(parts := parts or {}, dict):
        raise ValueError(f"parts must be a table of names, each with a list of points, but is {abbreviate(parts)}")
    return Markup(
        name=name,
        parts={part: _create_part(validate_indices(f"parts.{part}", indices)) for part, indices in parts.items()},
        flip_indices=tuple(flip_indices),
        outer_eye_corners=tuple(normaliser_indices),
    )


def _create_part(indices: list[int]) -> Part:
    """Returns a closed part if the last index repeats the first, and otherwise an open one."""
    return Part(indices[:-1], closed=True) if len(indices) > 2 and indices[0] == indices[-1] else Part(indices)
