"""Why centre on latent means? Three models of the urge to smoke, on simulated diaries.

The models are those of Matti Vuorre's tutorial "Latent mean centering with brms" (2023), after McNeish
and Hamaker (2020). The urge carries over from day to day, and rises with the same day's low mood.
"""

import numpy as np
import pandas as pd

import hou_jax as hou

LAG, PATH = 0.4, 0.8  # their means over persons
REGRESSION = {"lags": {"urge": ["urge"]}, "paths": {"urge": ["low_mood"]}}
MULTILEVEL = {**REGRESSION, "shared": ["log_residual_variance"], "correlated": []}
ROWS = {"pop_mean[lag:urge:urge]": "lag", "pop_mean[path:urge:low_mood]": "path"}


def simulate(persons=200, days=100, seed=1):
    rng = np.random.default_rng(seed)
    lag, path = rng.normal(LAG, 0.1, persons), rng.normal(PATH, 0.3, persons)
    mood, urge = rng.normal(size=(2, days + 50, persons))
    for day in range(1, days + 50):
        urge[day] += lag * urge[day - 1] + path * mood[day]
    urge, mood = urge[50:] + rng.normal(3, 1, persons), mood[50:] + rng.normal(2, 0.7, persons)
    day, person = np.indices(urge.shape).reshape(2, -1)
    return pd.DataFrame({"person": person, "day": day, "urge": urge.ravel(), "low_mood": mood.ravel()})


def estimate(diaries, **settings):
    roles = {"person": "person", "time": "day", "outcomes": ["urge", "low_mood"]}
    fit = hou.fit(diaries, **roles, model=hou.VAR(**settings), progress=False)
    assert fit.converged, fit
    return fit.summary().loc[list(ROWS), ["mean", "q2.5", "q97.5"]].rename(ROWS)


if __name__ == "__main__":
    diaries = simulate()
    print("1. One person, regressed on yesterday's urge and today's mood:")
    print(estimate(diaries[diaries.person == 0], **REGRESSION, centering="none", first_occasion="condition").round(2))

    models = {
        "2. observed means": {"centering": "observed", "first_occasion": "condition"},
        "3. latent means": {"centering": "latent"},
    }
    lags = {
        (name, days): estimate(diaries[diaries.day < days], **MULTILEVEL, **settings).loc["lag"]
        for name, settings in models.items()
        for days in (10, 25, 100)
    }
    print(f"\nEverybody. The mean lag is {LAG}; observed centering misses it by less as the series grow:")
    print(pd.DataFrame(lags).T.rename_axis(["centering", "days"]).round(2))
