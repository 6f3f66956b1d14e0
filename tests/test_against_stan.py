"""The posterior of the paper-shaped study against that of an independent Stan program."""

import pytest

import hou_jax as hou
from benchmarks.common import DATA, distances_from_stan
from hou_jax.studies.agreement import AGREEMENT
from tests.studies import needs_shared


@needs_shared
@pytest.mark.slow
def test_every_mean_and_sd_is_within_monte_carlo_error():
    fit = hou.fit(DATA / "core_affect_sim.csv", sampler=hou.Gibbs(target_ess=800), progress=False)
    assert fit.converged
    distances = distances_from_stan(fit)
    assert len(distances) == 107
    assert distances[~(distances < AGREEMENT).all(axis=1)].empty
