"""Does neuroticism strengthen the effect of a stressful event on that day's negative affect?

The event is a time covariate, so each person has a slope on it, and the slopes are regressed on the trait.
"""

import numpy as np
import pandas as pd

import hou_jax as hou

TRUTH = {
    "pop_mean[slope:negative_affect:event]": 8,
    "effect_per_unit[slope:negative_affect:event, neuroticism]": 4,
    "pop_sd[slope:negative_affect:event]": 3,
    "effect_per_unit[baseline:negative_affect, neuroticism]": 6,
    "pop_mean[lag:negative_affect:negative_affect]": 0.3,
}


def simulate(persons=120, days=42, seed=1):
    rng, (mean_slope, moderation, slope_sd, on_baseline, mean_lag) = np.random.default_rng(seed), TRUTH.values()
    trait = rng.normal(size=persons)
    trait = 0.7 * (trait - trait.mean())
    slope, lag = rng.normal(mean_slope + moderation * trait, slope_sd), rng.normal(mean_lag, 0.1, persons)
    carried = rng.normal(size=(days, persons)) * rng.lognormal(2, 0.2, persons)
    for day in range(1, days):
        carried[day] += lag * carried[day - 1]
    event = rng.random((days, persons)) < 0.3
    affect = rng.normal(30 + on_baseline * trait, 7) + slope * event + carried
    day, person = np.indices(affect.shape).reshape(2, -1)
    columns = {"negative_affect": affect.round().ravel(), "event": event.ravel() * 1, "neuroticism": 3 + trait[person]}
    return pd.DataFrame({"person": person, "day": day, **columns}).sample(frac=0.85, random_state=seed)


fit = hou.fit(
    simulate(),
    person="person",
    time="day",
    outcomes=["negative_affect"],
    time_covariates=["event"],
    person_covariates=["neuroticism"],
    model=hou.VAR(regressed=["baseline", "slope"]),
)
print(fit)
print(fit.summary().loc[list(TRUTH), ["mean", "q2.5", "q97.5"]].assign(truth=TRUTH).round(2).to_string())
