"""Time the reference Stan run on a file in BHOUM's layout, and print the figures as JSON.

    python benchmarks/stan/reference.py DATA.csv [--full]

The run is 2 chains of 400 warm-up and 1,000 kept draws, less compilation. Without --full, its time is
estimated from a short run's time per gradient. Needs cmdstanpy and CmdStan, and not hou_jax.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

FULL_RUN_GRADIENTS = 237_000  # per chain on core_affect_sim.csv: 1,000 draws of 127, and a warm-up 0.86 as long


def stan_data(path):
    table = pd.read_csv(path, na_values=[-999999]).sort_values(["PP", "time"], kind="stable")
    persons = table.groupby("PP")
    y, z, x = table[["Y1", "Y2"]], table.filter(regex=r"^Z\d+$"), persons.first().filter(regex=r"^X\d+$")
    gap, last, slopes = persons["time"].diff(), persons.size().cumsum().to_numpy(), 2 * z.shape[1]
    return {
        "N": len(table),
        "P": len(x),
        "J": x.shape[1],
        "E": z.shape[1],
        "first": np.r_[1, last[:-1] + 1],
        "last": last,
        "gap": (gap / gap[gap > 0].median()).fillna(0).to_numpy(),
        "y": ((y - y.mean()) / y.std()).fillna(0).to_numpy(),
        "seen": y.notna().to_numpy(float),
        "z": (z / z.std()).to_numpy(float),
        "x": ((x - x.mean()) / x.std()).to_numpy(float),
        "mean_location": [0, 0, -1, -1, 0, 0, 0, 0] + [0] * slopes,
        "mean_scale": [10, 10, 2, 2, 1, 2, 2, 1] + [5] * slopes,
        "sd_scale": [2, 2, 1, 1, 0.5, 1, 1, 0.5] + [1] * slopes,
        "centred": [1, 1, 1, 1, 1, 0, 0, 0] + [0] * slopes,
    }


def compiled_model():
    from cmdstanpy import CmdStanModel  # `stan_data` is used without it

    build = Path(tempfile.gettempdir()) / "hou-jax-stan"  # kept, since compiling takes minutes
    build.mkdir(mode=0o700, exist_ok=True)
    source = shutil.copy2(Path(__file__).with_name("hou.stan"), build)
    return CmdStanModel(stan_file=source, cpp_options={"STAN_NO_RANGE_CHECKS": "true"})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    model = compiled_model()
    short = {"iter_warmup": 0, "iter_sampling": 20, "adapt_engaged": False, "step_size": 1e-4, "max_treedepth": 7}
    length = {"iter_warmup": 400, "iter_sampling": 1000} if arguments.full else short
    data, began = stan_data(arguments.data), time.perf_counter()
    fit = model.sample(data, chains=2, parallel_chains=2, inits=0.5, seed=1, show_progress=False, **length)
    seconds = time.perf_counter() - began
    gradients = FULL_RUN_GRADIENTS if arguments.full else fit.method_variables()["n_leapfrog__"].sum(0).max()
    print(json.dumps({"seconds": seconds * FULL_RUN_GRADIENTS / gradients, "gradient_ms": 1000 * seconds / gradients}))


if __name__ == "__main__":
    main()
