"""Performance measures against normal theory, and the rank test against simulation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hou_jax.studies.calibration import RANKED_DRAWS, band, counts_up_to, p_value
from hou_jax.studies.performance import MEASURES, performance


def estimates(rng, studies, replicates):
    """Each study is a quantity: its truth is 2, and its estimates are N(2.5, 1) with intervals of ±1.96 or so."""
    mean = rng.normal(2.5, 1, studies * replicates)
    half = rng.uniform(1.95, 1.97, len(mean))
    names = np.repeat([f"effect[{k}]" for k in range(studies)], replicates)
    return pd.DataFrame({"parameter": names, "truth": 2.0, "mean": mean, "q2.5": mean - half, "q97.5": mean + half})


def test_measures_and_their_errors_match_normal_theory():
    table, normal = performance(estimates(np.random.default_rng(0), 600, 200)), stats.norm.cdf
    expected = 0.5, np.sqrt(1.25), normal(1.46) - normal(-2.46), 3.92, normal(0.54) + normal(-4.46)
    for measure, value in zip(MEASURES, expected, strict=True):
        assert table[measure].mean() == pytest.approx(value, abs=4 * table[measure].sem()), measure
        assert table[f"{measure}_mcse"].mean() == pytest.approx(table[measure].std(), rel=0.1), measure


def test_what_has_no_truth_or_no_null_gets_no_coverage_or_no_power():
    names = ["pop_sd[lag:a:a]", "drift[a, a]", "pop_mean[log_variance:a]", "drift[a, b]", "effect[log_variance:a, x]"]
    table = performance(estimates(np.random.default_rng(0), 5, 1).assign(parameter=names, truth=np.nan))
    assert table.power.isna().tolist() == [True, True, True, False, False]
    assert table[["bias", "coverage", "coverage_mcse"]].isna().all(axis=None)


@pytest.mark.parametrize(("replicates", "level"), [(30, 0.05), (500, 0.05), (200, 0.002)])
def test_uniform_ranks_leave_the_band_as_often_as_it_says(replicates, level):
    trials, (low, high) = 50_000, band(replicates, level)
    uniform = np.full(RANKED_DRAWS + 1, 1 / (RANKED_DRAWS + 1))
    counts = np.random.default_rng(0).multinomial(replicates, uniform, trials).cumsum(1)[:, :-1]
    share = ((counts < low) | (counts > high)).any(1).mean()
    assert share == pytest.approx(level, abs=4 * np.sqrt(level / trials))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([1, 2, 7, 60]), st.floats(0.5, 2))
def test_the_band_and_the_p_value_agree(seed, replicates, skew):
    ranks = (np.random.default_rng(seed).random(replicates) ** skew * (RANKED_DRAWS + 1)).astype(int)
    (low, high), counts = band(replicates, 0.05), counts_up_to(ranks)
    assert ((counts < low) | (counts > high)).any() == (p_value(ranks) <= 0.05)


@pytest.mark.parametrize(("shift", "width"), [(0.3, 1), (0, 0.7), (0, 1.4)])
def test_a_biased_narrow_or_wide_posterior_is_found_in_500_replicates(shift, width):
    rng = np.random.default_rng(0)
    ranks = (rng.normal(shift, width, (500, RANKED_DRAWS)) < rng.normal(size=(500, 1))).sum(1)
    assert p_value(ranks) < 0.01 / 36
