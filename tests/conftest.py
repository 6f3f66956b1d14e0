import os
import tempfile

import pytest

import hou_jax as hou
from hou_jax.core.settings.sampler import REGISTERED
from tests.drifter import Drifter
from tests.studies import ROLES, ratings

COLUMNS = {**ROLES, "person_covariates": ["age", "group"], "time_covariates": ["event"]}
SHORT = hou.Gibbs(chains=2, warmup=40, draws=50, seed=3)


def pytest_configure(config):
    """The workers, and the processes that tests start, share one new compilation cache."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ |= {"JAX_COMPILATION_CACHE_DIR": cache.name, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1"}


def short_fit(table, **settings):
    """Every call has the same shapes, so the whole test session compiles this model once."""
    return hou.fit(table, **COLUMNS | {"sampler": SHORT, "progress": False} | settings)


@pytest.fixture(scope="session")
def fitted():
    return short_fit(ratings())


class StandIn(Drifter):
    def warm_up(self, target, states, tuning, advance, sweeps, rng):
        return states, tuning


@pytest.fixture
def stand_in(monkeypatch):
    """Gibbs takes many seconds to compile for each model. With this, all but the sampling is real."""
    monkeypatch.setitem(REGISTERED, "gibbs", lambda settings: StandIn())
