"""Time latent.stan from its source to a converged posterior, and print the figures as JSON.

    python benchmarks/stan/latent.py smoking_urge.csv SEED

An untimed run finds the fewest draws that meet hou_jax's rule; the timed run repeats just those.
Needs cmdstanpy, ArviZ and CmdStan, and not hou_jax.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
from cmdstanpy import CmdStanModel

WARMUP, MOST_DRAWS = 300, 1500
VARYING = ["baseline:urge", "baseline:dep", "lag:urge:urge", "path:urge:dep"]
NAMES = [f"{kind}[{name}]" for kind in ("pop_mean", "pop_sd") for name in VARYING]
NAMES += [f"pop_mean[log_residual_variance:{name}]" for name in ("urge", "dep")]


def converged(draws):
    ess = min(arviz.ess(draws, method="bulk"), arviz.ess(draws, method="tail", prob=(0.05, 0.95)))
    return ess >= 400 and arviz.rhat(draws) <= 1.01


def main():
    table = pd.read_csv(sys.argv[1], names=["urge", "dep", "js", "hs", "person", "time"])
    y = np.array([table.pivot(index="person", columns="time", values=name) for name in ("urge", "dep")])
    mean, sd = y.mean((1, 2)), y.std((1, 2), ddof=1)
    urge, dep = ((y.T - mean) / sd).T
    data = {"P": len(urge), "T": urge.shape[1], "urge": urge, "dep": dep, "start_variance": urge.var(1, ddof=1).mean()}
    shift, stretch = np.r_[mean, np.zeros(6), 2 * np.log(sd)], np.r_[np.tile([*sd, 1, sd[0] / sd[1]], 2), 1, 1]

    with tempfile.TemporaryDirectory() as build:
        began, source = time.perf_counter(), shutil.copy(Path(__file__).with_suffix(".stan"), build)
        model = CmdStanModel(stan_file=source, cpp_options={"STAN_NO_RANGE_CHECKS": "true"})
        figures = {"compile": time.perf_counter() - began}

        def sample(draws):
            settings = {
                "chains": 4,
                "parallel_chains": 2,
                "inits": 0.5,
                "seed": int(sys.argv[2]),
                "show_progress": False,
            }
            return model.sample(data, iter_warmup=WARMUP, iter_sampling=draws, **settings)

        every = sample(MOST_DRAWS).draws(concat_chains=False)[..., 7:17]  # after the sampler's own columns
        every = (shift + stretch * every).T
        lengths = range(100, MOST_DRAWS + 1, 50)
        figures["draws"] = next(n for n in lengths if all(converged(draws[:, :n]) for draws in every))
        began = time.perf_counter()
        sample(figures["draws"])
        figures["sampling"] = time.perf_counter() - began

    figures["moments"] = {
        name: {
            "mean": draws.mean(),
            "sd": draws.std(),
            "mcse_mean": float(np.squeeze(arviz.mcse(draws))),
            "mcse_sd": float(np.squeeze(arviz.mcse((draws - draws.mean()) ** 2))) / (2 * draws.std()),
        }
        for name, draws in zip(NAMES, every, strict=True)
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
