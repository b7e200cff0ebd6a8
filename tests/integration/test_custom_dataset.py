"""`make eval` on a user's directory of labelled images. test_multi_stage.py tests `make train` on one."""

import numpy as np
import pytest
from PIL import Image

from data_prep.formats.pts import write_pts
from edgemark.markups.builtin import IBUG68
from tests.support import ASTRONAUT, run_make
from tools.common.results import read_result


def test_make_eval_scores_upright_points_and_counts_a_missed_face(tmp_path, landmarker):
    (directory := tmp_path / "faces").mkdir()
    with Image.open(ASTRONAUT) as image:
        (exif := image.getexif())[0x112] = 6
        image.transpose(Image.Transpose.ROTATE_90).save(directory / "rotated.png", exif=exif)
    points = landmarker(ASTRONAUT)[0].points
    offset = np.array([0.05 * IBUG68.compute_normaliser(points, "inter_ocular"), 0])
    write_pts(directory / "rotated.pts", points + offset)
    write_pts(directory / "rotated.face1.pts", points + 200)
    process = run_make("eval", f"FACES={directory}", f"OUT={tmp_path}")
    assert process.returncode == 0, process.stderr
    scores = read_result("scores", dict, *tmp_path.glob("cpu/eval-faces/accurate-*"))["scores"]["all"]
    assert (scores["faces"], scores["missed"], scores["mean_of_found"]["mean"]) == (2, 1, pytest.approx(5, abs=0.02))
