"""Where the public data sets are, the truth of simulated ones, and the comparison with the reference Stan run."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from hou_jax.studies.agreement import distances, moments

DATA = Path(os.environ.get("HOU_JAX_DATA", Path(__file__).parents[2] / "shared" / "data"))
PAPER = DATA / "core_affect_sim.csv"
VALUES = {"pop_mean[baseline]": 4, "pop_mean[log_regulation]": -1, "pop_sd[all]": 0.3, "error_variance[all]": 0.2}
ESS_OF_SQUARES = 1100  # of 2,000 draws, as `peers` finds it for NumPyro's NUTS on the same model


def distances_from_stan(fit):
    """For a fit of core_affect_sim.csv, from the stored summary of the reference Stan run."""
    names = {"z_rho_gamma": "z_correlation:Y1:Y2", "z_rho_beta": "z_coupling:Y1:Y2", "~": ", "}
    names |= {r"mu(\d)": r"baseline:Y\1", r"log_gamma(\d)": r"log_variance:Y\1", r"delta(\d)_": r"slope:Y\1:"}
    names |= {r"log_beta(\d)": r"log_regulation:Y\1", r"^(mean|sd)\[": r"pop_\1[", r"ance(\d)$": r"ance[Y\1]"}
    names |= {"baseline_corr": "pop_corr[baseline:Y1, baseline:Y2]"}
    ours, stan = moments(fit), pd.read_csv(DATA / "core_affect_sim.stan.csv", index_col="parameter")
    for theirs, mine in names.items():
        stan.index = stan.index.str.replace(theirs, mine, regex=True)
    # The stored summary has no error for the sd. That depends on the ESS of the squares, which antithetic draws
    # lower while they lift the bulk ESS.
    stan["mcse_sd"] = stan.sd * np.sqrt((ours["kurtosis"] - 1) / (4 * np.minimum(stan.ess_bulk, ESS_OF_SQUARES)))
    return distances(ours, stan)
