"""Stan's fits per core-hour, on files in BHOUM's layout. `benchmarks.throughput --stan` calls this.

    python benchmarks/stan/throughput.py DATA.csv [DATA.csv ...]

A fit is the reference run: 2 chains of 400 warm-up and 1,000 kept draws, less compilation. Its time is estimated
from one short chain, as if every iteration cost what a tuned one does and every fit converged, which both favour Stan.
Needs cmdstanpy and CmdStan 2.36 or later, and not hou_jax.
"""

import os
import sys

from reference import compiled_model, stan_data

ITERATIONS, WARMUP, DRAWS = 2 * 1400, 150, 20


def child_seconds():
    return os.times().children_user + os.times().children_system


def main():
    model, seconds = compiled_model(), []
    for path in sys.argv[1:]:
        began, length = child_seconds(), {"iter_warmup": WARMUP, "iter_sampling": DRAWS, "save_warmup": True}
        fit = model.sample(stan_data(path), chains=1, inits=0.5, seed=1, show_progress=False, **length)
        gradients = fit.draws_pd(["n_leapfrog__"], inc_warmup=True)["n_leapfrog__"]
        each, tuned = (child_seconds() - began) / gradients.sum(), gradients[-DRAWS:].mean()
        seconds.append(ITERATIONS * tuned * each)
        print(f"Stan: {1000 * each:.1f} ms a gradient, {tuned:.0f} an iteration, {seconds[-1]:.0f} CPU s", flush=True)
    print(f"Stan: {3600 * len(seconds) / sum(seconds):.1f} fits per core-hour")


if __name__ == "__main__":
    main()
