"""Prompts come at uneven times. How much of a stressful moment is left an hour later, and three hours later?

Stress and tension are simulated in continuous time, where stress drives tension. A VAR that counts each
prompt as one step estimates a blend of all the gaps. A VAR on a grid and the OU model both use the clock.
"""

import numpy as np
import pandas as pd
from scipy import linalg

import hou_jax as hou

DRIFT = np.array([[-0.5, 0.0], [0.4, -0.8]])  # per hour, on the row from the column
STATIONARY_COV = np.array([[1.0, 0.3], [0.3, 1.0]])
OUTCOMES = ["stress", "tension"]


def simulate(persons=60, prompts=80, seed=1):
    rng, tables = np.random.default_rng(seed), []
    for person in range(persons):
        gaps, states = 0.5 + rng.exponential(2.5, prompts), [rng.multivariate_normal([0, 0], STATIONARY_COV)]
        for decay in linalg.expm(DRIFT * gaps[1:, None, None]):
            states.append(
                rng.multivariate_normal(decay @ states[-1], STATIONARY_COV - decay @ STATIONARY_COV @ decay.T)
            )
        table = pd.DataFrame(states + rng.normal(4, 0.8, 2), columns=OUTCOMES)
        tables.append(table.assign(person=person, prompt=range(prompts), hours=gaps.cumsum()))
    return pd.concat(tables)


def fit(table, time, model):
    result = hou.fit(table, person="person", time=time, outcomes=OUTCOMES, model=model, progress=False)
    assert result.converged, result
    return result


if __name__ == "__main__":
    table, hours = simulate(), [1, 3]
    in_var = ["lag", "log_residual_variance", "z_residual_correlation"]
    in_ou = ["log_variance", "z_correlation", "log_regulation", "coupling"]
    by_prompt = fit(table, "prompt", hou.VAR(shared=in_var))
    on_grid = fit(table, "hours", hou.VAR(shared=in_var, interval=1))
    continuous = fit(table, "hours", hou.OU(shared=in_ou, drift="full", measurement_error=False))
    print(on_grid)

    curves = {"VAR, hourly grid": on_grid.lagged_effects(hours), "OU": continuous.lagged_effects(hours)}
    effects = pd.DataFrame({name: curve["mean"] for name, curve in curves.items()})
    effects["truth"] = [linalg.expm(DRIFT * gap)[OUTCOMES.index(a), OUTCOMES.index(b)] for a, b, gap in effects.index]
    print(effects.round(2))
    print("\nCounting prompts as steps, whose gaps average three hours:")
    print(by_prompt.lagged_effects([1])[["mean", "q2.5", "q97.5"]].round(2))
