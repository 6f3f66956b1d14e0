"""From a cold process to a converged posterior of the paper-shaped study, beside Stan.

    python -m benchmarks.cold_start [--stan "COMMAND"] [--peers]

COMMAND runs benchmarks/stan/reference.py in an environment with CmdStan; the data's path is added to
it. It runs before each seed, so that both programs meet the same load on the machine. --peers needs
nutpie, and adds the times that `peers` estimates.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile

import pandas as pd

import hou_jax as hou
from benchmarks.common import PAPER, distances_from_stan
from benchmarks.gradient import value_and_gradient_ms
from benchmarks.peers import Peers
from hou_jax.studies.agreement import AGREEMENT
from hou_jax.studies.cold import run_cold

STAN_ESS, STAN_SAMPLING_GRADIENTS = 94, 254_000  # the least ESS of one full reference run, and what its draws took
IN_PYTHON = """
import sys, jax, hou_jax as hou
jax.numpy.ones(1).block_until_ready()
sys.exit(not hou.fit(sys.argv[1], sampler=hou.Gibbs(seed=int(sys.argv[2])), progress=False).converged)
"""


def measure(seed, stan):
    row = {}
    if stan:
        printed = subprocess.run([*shlex.split(stan), PAPER], capture_output=True, text=True, check=True).stdout
        row = {f"stan_{name}": value for name, value in json.loads(printed.splitlines()[-1]).items()}
    with tempfile.TemporaryDirectory() as out:
        shell = run_cold(
            sys.executable, "-m", "hou_jax", "fit", PAPER, "--out", out, "--seed", seed, "--quiet", "--no-report"
        )
        fit = hou.load(out)
    python = run_cold(sys.executable, "-c", IN_PYTHON, PAPER, seed)
    distance = distances_from_stan(fit)
    row |= {"shell_seconds": shell.seconds, "python_seconds": python.seconds, "peak_gb": shell.peak_gb}
    row |= {**fit.info["stage_seconds"], "sweeps": fit.info["sweeps"], "least_ess": fit.summary().ess_bulk.min()}
    row |= {f"{moment}_from_stan": distance[moment].max(skipna=False) for moment in distance}
    row |= {"passed": float(shell.status == python.status == 0 and (distance < AGREEMENT).all(axis=None))}
    row["ess_per_cpu_second"] = row["least_ess"] / fit.info["stage_cpu_seconds"]["sampling"]
    row["gradient_ms"] = value_and_gradient_ms(PAPER)[1]
    if stan:
        row |= {f"{way}_ratio": row["stan_seconds"] / row[f"{way}_seconds"] for way in ("shell", "python")}
        stan_cpu_seconds = STAN_SAMPLING_GRADIENTS * row["stan_gradient_ms"] / 1000
        row["ess_ratio"] = row["ess_per_cpu_second"] * stan_cpu_seconds / STAN_ESS
        row["gradient_ratio"] = row["stan_gradient_ms"] / row["gradient_ms"]
    return row


def compare_peers(ours):
    peers = Peers(PAPER)
    for name, run, gradient_ms in (
        ("nutpie on Stan's gradient", peers.nutpie, ours.stan_gradient_ms),
        ("NumPyro on a plain JAX filter", peers.numpyro, peers.plain_gradient_ms()),
    ):
        effort = run()
        fixed, enough = (gradient_ms * count / 1000 for count in (effort.warmup + effort.sampling, effort.until_enough))
        print(
            f"{name}, {gradient_ms:.1f} ms: {effort}. The run would take {fixed:.0f} s, and {enough:.0f} s to an ESS "
            f"of 400: {fixed / ours.shell_seconds:.0f} and {enough / ours.shell_seconds:.0f} times ours.",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stan")
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_args()
    if arguments.peers and not arguments.stan:
        parser.error("--peers needs --stan, for the cost of Stan's gradient")
    table = pd.DataFrame({f"seed {seed}": measure(seed, arguments.stan) for seed in (1, 2, 3)})
    print(table.assign(median=table.median(axis=1)).round(2).to_string(), flush=True)
    if arguments.peers:
        compare_peers(table.median(axis=1))
    sys.exit(not table.loc["passed"].all())


if __name__ == "__main__":
    main()
