"""How far results lean on the priors, by power-scaling (Kallioinen, Paananen, Bürkner and Vehtari, 2024)."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from hou_jax.core.errors import listing, printable
from hou_jax.results.limits import MOST_NAMED
from hou_jax.results.priors import stated
from hou_jax.results.result import Result
from hou_jax.results.scores.draws import thinned
from hou_jax.results.summary import marked

POWERS = 0.99, 1.01
THRESHOLD = 0.05  # ArviZ's
DRAWS = 4000


def prior_sensitivity(result: Result) -> pd.DataFrame:
    quantities = stated(result.model, thinned(result.posterior, DRAWS))
    draws = np.ascontiguousarray(np.moveaxis(quantities.draws, -1, 0))
    log_prior = quantities.log_prior - quantities.log_prior.mean()
    # Powers this near to one give nearly equal weights, which need no smoothing.
    lower, upper = (np.broadcast_to(np.exp((power - 1) * log_prior), draws.shape) for power in POWERS)
    with np.errstate(invalid="ignore", divide="ignore"):  # a stuck chain has no spread
        sensitivity = array_stats.power_scale_sense(draws, lower, upper, *POWERS)
        shift = (draws * log_prior).mean((1, 2)) / draws.std((1, 2))
    columns = {"sd_ratio": quantities.sd_ratio, "sensitivity": sensitivity, "shift": shift}
    table = pd.DataFrame(columns | {"sensitive": sensitivity > THRESHOLD}, pd.Index(quantities.names, name="parameter"))
    return marked(table.sort_values("sensitivity", ascending=False, kind="stable"), result.posterior)


def in_words(table: pd.DataFrame) -> str:
    if not table.sensitive.any():
        return (
            f"None of the {len(table):,} population quantities is sensitive to the priors: the largest "
            f"power-scaling sensitivity is {table.sensitivity.max():.3f}, and the threshold is {THRESHOLD}."
        )
    sensitive = table[table.sensitive]
    return printable(
        f"The priors matter to {len(sensitive):,} of {len(table):,} population quantities (power-scaling sensitivity "
        f"above {THRESHOLD}): {listing(sensitive.index, MOST_NAMED)}. Were the priors to count double, their means "
        f"would move by up to about {sensitive['shift'].abs().max():.2f} posterior sds. If a conclusion rests on one "
        "of them, fit again with other priors and report both."
    )
