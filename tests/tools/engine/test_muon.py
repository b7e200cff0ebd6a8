import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.engine.muon import compute_muon_correction


@given(st.integers(2, 9), st.integers(12, 30), st.booleans())
def test_corrected_update_keeps_its_norm_and_has_equal_singular_values(rows, columns, is_tall):
    rng = np.random.default_rng(rows * columns)
    update = (1e-4 * rng.standard_normal((rows, columns)) * rng.uniform(0.3, 3, (rows, 1))).astype(np.float32)
    update = update.T if is_tall else update
    left, _, right = np.linalg.svd(update, full_matrices=False)
    expected = left @ right * np.linalg.norm(update) / math.sqrt(rows)
    assert update - compute_muon_correction(update) == pytest.approx(expected, abs=0.01 * float(np.abs(expected).max()))
