"""The command's --contours option."""

import numpy as np
import pytest
from PIL import Image

from tests.media import ASTRONAUT, run_edgemark


def test_contours_option_is_rejected_for_a_model_without_contour_maps(tmp_path):
    result = run_edgemark(ASTRONAUT, "--draw", tmp_path, "--contours")
    assert result.status != 0
    assert "--contours needs" in result.stderr


def test_contours_option_draws_the_map_over_the_face(tmp_path):
    drawings = []
    for options in ([], ["--contours"]):
        assert run_edgemark(ASTRONAUT, "--draw", tmp_path, *options, model="eemd").lines[0]["faces"]
        drawings.append(np.asarray(Image.open(tmp_path / "astronaut.landmarks.jpg"), int))
    rows, columns = np.nonzero(np.abs(np.subtract(*drawings)).max(axis=2) > 30)
    assert len(rows) > 500
    assert (columns.mean(), rows.mean()) == pytest.approx((225, 125), abs=20)
