import numpy as np
import pytest
from hypothesis import given

from edgemark.geometry.boxes import get_box_centre, get_box_extent
from edgemark.models.anchor_codec import decode_boxes, encode_boxes
from tests.edgemark.strategies import boxes


@given(boxes, boxes)
def test_decoding_inverts_encoding(prior_box, box):
    prior = np.concatenate([get_box_centre(prior_box), get_box_extent(prior_box)])
    assert decode_boxes(prior, encode_boxes(prior, box)) == pytest.approx(box, abs=1e-6)
