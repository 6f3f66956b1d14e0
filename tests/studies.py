"""Small studies for tests, built without the package's own simulation or reading code."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.common import DATA
from hou_jax.core.panel import Panel, Scaling

ROOT = Path(__file__).parents[1]
needs_shared = pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not beside the checkout")
ROLES = {"person": "id", "time": "hours", "outcomes": ["calm", "alert"]}


def make_panel(series, outcomes, time_covariates=(), x=None):
    """`series` holds each person's (times, y, z)."""
    x = np.zeros((len(series), 0)) if x is None else x
    time, y, z = (np.concatenate(parts) for parts in zip(*series, strict=True))
    return Panel(
        persons=[f"p{i}" for i in range(len(series))],
        outcomes=list(outcomes),
        time_covariates=list(time_covariates),
        covariates=[f"x{j}" for j in range(x.shape[1])],
        lengths=np.array([len(person[0]) for person in series]),
        time=time,
        y=y,
        z=z,
        x=x,
        numeric=np.ones(x.shape[1], bool),
    )


def unit_scaling(panel):
    """Fit the panel as it is, with priors that do not depend on it."""
    outcomes, slopes, covariates = len(panel.outcomes), len(panel.time_covariates), len(panel.covariates)
    zeros, ones = np.zeros(outcomes), np.ones(outcomes)
    return Scaling(1.0, zeros, ones, zeros, np.ones(slopes), np.zeros(covariates), np.ones(covariates), ones)


def on_five_points():
    """Four persons never change either answer."""
    table = ratings(persons=30, occasions=50, seed=1)
    table[["calm", "alert"]] = (0.7 * (table[["calm", "alert"]] - [5, 4]) + 3).round().clip(1, 5)
    for person, answers in {"p1": (1, 1), "p2": (3, 5), "p3": (5, 2), "p4": (3, 3)}.items():
        table.loc[table.id == person, ["calm", "alert"]] = answers
    return table


def with_two_constant_persons():
    """Alike persons on a seven-point scale. Either a tiny variance or a tiny regulation explains those two."""
    table = ratings(persons=50, occasions=50, seed=7)
    table[["calm", "alert"]] = table[["calm", "alert"]].round().clip(1, 7)
    table.loc[table.id.isin(["p1", "p2"]), "calm"] = 4
    table.loc[table.id == "p2", "alert"] = 7
    return table[~(table.id.isin(["p3", "p4", "p5"]) & table.duplicated("id"))]


def ratings(persons=12, occasions=25, seed=0):
    """Two autocorrelated ratings at uneven times, with a number and a category for each person."""
    rng, frames = np.random.default_rng(seed), []
    for person in range(persons):
        gaps, level = rng.uniform(0.5, 3, occasions).round(2), rng.normal([5, 4], 1)
        state = np.zeros((occasions + 1, 2))
        for s, decay in enumerate(np.exp(-gaps * rng.lognormal(-1, 0.3))):
            state[s + 1] = decay * state[s] + np.sqrt(1 - decay**2) * rng.normal(size=2)
        y = (level + state[1:] + rng.normal(0, 0.5, (occasions, 2))).round(2)
        columns = {"id": f"p{person + 1}", "hours": gaps.cumsum().round(2), "calm": y[:, 0], "alert": y[:, 1]}
        columns |= {"event": rng.integers(0, 4, occasions), "age": rng.integers(18, 70), "group": "abc"[person % 3]}
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)
