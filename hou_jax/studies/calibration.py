"""Are ranks uniform? The simultaneous ECDF test of Säilynoja, Bürkner and Vehtari (2022), computed exactly.

Under uniform ranks, the number at or below each rank is binomial. The statistic is the smallest
two-sided tail probability among those counts, and a band holds the counts that keep it above some value.
"""

from functools import cache

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import special

RANKED_DRAWS = 99
LEVEL = 0.01  # the chance that a correct sampler fails a cell; its quantities share it equally
POINTS = np.arange(1, RANKED_DRAWS + 1) / (RANKED_DRAWS + 1)
Counts = Int[np.ndarray, " point"]


def counts_up_to(ranks: Int[np.ndarray, " replicate"]) -> Counts:
    return np.bincount(ranks, minlength=RANKED_DRAWS + 1).cumsum()[:-1]


@cache
def _tails(replicates: int) -> Float[np.ndarray, "point count"]:
    counts, points = np.arange(replicates + 1), POINTS[:, None]
    at_most = special.bdtr(counts, replicates, points)
    return 2 * np.minimum(at_most, at_most[::-1, ::-1])


def _band(replicates: int, tail: float) -> tuple[Counts, Counts]:
    inside = _tails(replicates) > tail
    return inside.argmax(1), replicates - inside[:, ::-1].argmax(1)


def _chance_of_leaving(replicates: int, tail: float) -> float:
    """Independent Poisson counts of each rank, given their total, are the counts of uniform ranks."""

    def poisson(count: np.ndarray | int, mean: float) -> np.ndarray:
        return np.exp(special.xlogy(count, mean) - mean - special.gammaln(count + 1))

    if not (_tails(replicates) > tail).any(1).all():
        return 1.0
    step, inside, lowest = poisson(np.arange(replicates + 1), replicates / (RANKED_DRAWS + 1)), np.ones(1), 0
    for low, high in [*zip(*_band(replicates, tail), strict=True), (replicates, replicates)]:
        inside, lowest = np.convolve(inside, step[: high - lowest + 1])[low - lowest : high - lowest + 1], low
    return max(0.0, float(1 - inside[0] / poisson(replicates, replicates)))


def p_value(ranks: Int[np.ndarray, " replicate"]) -> float:
    least = _tails(len(ranks))[np.arange(RANKED_DRAWS), counts_up_to(ranks)].min()
    return _chance_of_leaving(len(ranks), least)


@cache
def band(replicates: int, level: float) -> tuple[Counts, Counts]:
    """The least and greatest counts. An ECDF leaves them somewhere just when its p-value is at most `level`."""
    wide, narrow = level / RANKED_DRAWS, 1.0
    for _ in range(50):
        middle = np.sqrt(wide * narrow)
        wide, narrow = (middle, narrow) if _chance_of_leaving(replicates, middle) <= level else (wide, middle)
    return _band(replicates, wide)


def uniformity(replicates: pd.DataFrame) -> pd.DataFrame:
    """One row for each ranked quantity of one cell's replicates."""
    ranks = replicates.dropna(subset="rank").groupby("parameter", sort=False)["rank"]
    p = ranks.agg(lambda values: p_value(values.to_numpy(int)))
    table = pd.DataFrame({"used": ranks.size(), "mean_rank": ranks.mean(), "p_value": p})
    return table.assign(threshold=LEVEL / max(1, len(p)), uniform=p > LEVEL / max(1, len(p))).reset_index()
