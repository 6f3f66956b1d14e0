"""Bias, RMSE, coverage, interval width and power over replicates, each with its Monte Carlo standard error."""

import re

import numpy as np
import pandas as pd

MEASURES = ("bias", "rmse", "coverage", "width", "power")
# These cannot be zero, or zero depends on the units, so an interval that excludes it shows nothing.
NO_NULL = re.compile(r"(pop_sd|error_variance|half_life)\[|pop_mean\[log_|(\w+_cov|drift)\[(.*), \3\]")


def performance(replicates: pd.DataFrame) -> pd.DataFrame:
    """One row for each quantity of one cell's replicates. The estimate is the posterior mean; intervals are 95%."""
    rows = replicates.dropna(subset="mean")
    error, low, high = rows["mean"] - rows.truth, rows["q2.5"], rows["q97.5"]
    values = pd.DataFrame({"truth": rows.truth, "estimate": rows["mean"], "bias": error, "rmse": error**2}).assign(
        coverage=((low <= rows.truth) & (rows.truth <= high)).astype(float).where(rows.truth.notna()),
        width=high - low,
        power=((low > 0) | (high < 0)).astype(float),
    )
    groups = values.groupby(rows.parameter, sort=False)
    means, errors = groups.mean(), groups.sem()
    means["rmse"] = np.sqrt(means.rmse)
    errors["rmse"] /= 2 * means.rmse  # by the delta method
    means["power"] = means.power.mask(np.array([NO_NULL.match(name) for name in means.index], bool))
    for share in ("coverage", "power"):
        errors[share] = np.sqrt(means[share] * (1 - means[share]) / groups[share].count())
    table = {"used": groups.size(), "truth": means.truth, "estimate": means.estimate}
    for measure in MEASURES:
        table |= {measure: means[measure], f"{measure}_mcse": errors[measure]}
    return pd.DataFrame(table).reset_index()
