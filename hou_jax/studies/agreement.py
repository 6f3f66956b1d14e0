"""How far two posteriors are from each other, against their Monte Carlo errors."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from hou_jax.api import Fit
from hou_jax.results.summary import population_draws
from hou_jax.results.verdict import JUDGED

AGREEMENT = 4  # combined Monte Carlo standard errors


def moments(fit: Fit) -> pd.DataFrame:
    """Each population quantity's mean and sd, with their Monte Carlo errors."""
    every = population_draws(fit.posterior)
    names = [name for name in every if name.startswith(JUDGED)]
    draws = np.array([every[name] for name in names])
    mean, sd = draws.mean((1, 2)), draws.std((1, 2))
    kurtosis = ((draws.T - mean) ** 4).mean((0, 1)) / sd**4
    # From the squares: some ArviZ versions' own error for the sd uses the ESS of the mean.
    of_variance = array_stats.mcse((draws - mean[:, None, None]) ** 2, method="mean")
    errors = {"mcse_mean": array_stats.mcse(draws, method="mean"), "mcse_sd": of_variance / (2 * sd)}
    return pd.DataFrame({"mean": mean, "sd": sd, "kurtosis": kurtosis, **errors}, index=names)


def distances(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The differences of means and of sds, in combined Monte Carlo standard errors."""
    return pd.DataFrame(
        {m: (first[m] - second[m]).abs() / np.hypot(first[f"mcse_{m}"], second[f"mcse_{m}"]) for m in ("mean", "sd")}
    )
