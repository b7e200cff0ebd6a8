"""The verdicts on the EEMD paper's claims."""

import numpy as np
import pytest

from tools.experiments.eemd.claims import get_claim_verdict, has_converged, summarise_gain


@pytest.mark.parametrize(
    ("errors", "interval", "expected"),
    [
        ([9, 6, 5, 5, 4.9], [0.1, 0.3], "held"),
        ([9, 6, 5, 5, 5.5], [-0.3, -0.1], "failed"),
        ([9, 6, 5, 5, 5], [-0.1, 0.3], "no clear effect"),
        ([9, 8, 7, 6, 5], [0.1, 0.3], "inconclusive"),
        pytest.param([5], [0.1, 0.3], "inconclusive", id="one snapshot"),
    ],
)
def test_verdict_depends_on_the_interval_and_on_convergence(errors, interval, expected):
    curve = [{"iteration": 10 * index, "error": error} for index, error in enumerate(errors, 1)]
    assert get_claim_verdict({"interval": interval}, is_converged=has_converged(curve)) == expected


def test_claim_holds_only_if_both_seeds_agree_in_sign():
    noise = np.random.default_rng(0).normal(0, 0.01, 100)
    agreeing, disagreeing = (summarise_gain([[noise + 0.5], [noise + second]]) for second in (0.1, -0.1))
    assert [agreeing["mean"], *agreeing["by_seed"]] == pytest.approx([0.3, 0.5, 0.1], abs=0.005)
    assert disagreeing["interval"][0] > 0
    assert get_claim_verdict(agreeing, is_converged=True) == "held"
    assert get_claim_verdict(disagreeing, is_converged=True) == "no clear effect"
