import numpy as np

from edgemark.markups.custom import resolve_markup
from edgemark.transforms.roi import RotatedRoi
from tools.reporting.contact_sheets import draw_tile


def test_draw_tile_omits_nan_points():
    def draw_points(points):
        markup = resolve_markup({"mirror": [*range(len(points))], "normaliser": [0, 1]}, "origin")
        return draw_tile(np.zeros((20, 20), np.uint8), np.array(points), markup, RotatedRoi(5, 5, 20))

    points = [[0.0, 0], [9, 0], [4, 7]]
    tile = draw_points([*points, [np.nan, np.nan]])
    assert tile.any()
    assert np.array_equal(tile, draw_points(points))
