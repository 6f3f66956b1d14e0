"""A few joint draws of all parameters, spread evenly over a fit's chains."""

import numpy as np
import xarray as xr
from jaxtyping import Int

from hou_jax.core.errors import checked_count
from hou_jax.models.series import Theta
from hou_jax.results.result import Result
from hou_jax.results.unlabel import person_values, positions


def seeded(seed: int) -> np.random.Generator:
    return np.random.default_rng(checked_count("seed", seed, 0))


def spaced(posterior: xr.Dataset, count: int) -> xr.Dataset:
    """Along one axis, `sample`. Draws repeat if there are too few."""
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    chain, draw = np.divmod(np.arange(count) * (chains * draws) // count, draws)
    return posterior.isel(chain=xr.Variable("sample", chain), draw=xr.Variable("sample", draw))


class JointDraws:
    def __init__(self, result: Result, count: int) -> None:
        self._model, drawn = result.model, spaced(result.whole_draws, count)
        self._positions, self._varying = positions(self._model, drawn), person_values(self._model, drawn)

    def theta(self, persons: Int[np.ndarray, " chosen"]) -> Theta:
        return self._model.population.theta(self._positions, self._varying[..., persons])
