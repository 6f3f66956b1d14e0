"""Ranking many quantities at once changes none of ArviZ's figures."""

import numpy as np
from arviz_stats.base import array_stats
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from hou_jax.runs.diagnostics import diagnose, mcse_of_mean, numpyro_ess


@settings(max_examples=15, deadline=None, derandomize=True, phases=[Phase.generate])
@given(st.integers(1, 5), st.integers(8, 3000), st.integers(0, 4), st.integers(0, 1000))
def test_diagnostics_are_arvizs(chains, length, decimals, seed):
    draws = np.random.default_rng(seed).standard_t(3, (7, chains, length))
    draws[1], draws[2], draws[3, 0, -1] = draws[1].cumsum(-1), 1.5, np.nan
    draws[4, 0] *= 3  # which only the folded draws show
    draws = draws.round(decimals)  # for ties
    several = draws if chains > 1 else draws[..., length % 2 :].reshape(7, 2, -1)
    with np.errstate(all="ignore"):
        expected = [
            array_stats.ess(draws, method="bulk"),
            array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
            array_stats.rhat(several, method="rank"),
            array_stats.mcse(draws, method="mean"),
        ]
    np.testing.assert_allclose([*diagnose(draws), mcse_of_mean(draws)], expected, rtol=1e-10)


def test_the_persons_quicker_estimator_is_close_to_arvizs():
    draws = np.random.default_rng(0).normal(size=(5, 4, 1000))
    for row, memory in zip(draws, (-0.9, 0, 0.5, 0.95), strict=False):
        row[:] = lfilter([1], [1, -memory], row)
    draws[-1] = 1.5
    np.testing.assert_allclose(diagnose(draws, numpyro_ess), diagnose(draws), rtol=0.03)
