"""Fits per core-hour of the bivariate OU model on 50 persons of 50 occasions, and memory over the study.

    python -m benchmarks.throughput [--replications 200] [--workers 2] [--stan PYTHON] [--stan-only]

It times `hou-jax study` from a new process with an empty compilation cache to the written report, and fails
unless every fit converges. `--stan` names a Python with cmdstanpy, and times Stan on the first replicates.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

from hou_jax.core.config import read_sections
from hou_jax.core.settings.study import Plan
from hou_jax.studies.outcomes import Study
from hou_jax.studies.replicate import Replicator

CONFIG = Path(__file__).parents[1] / "configs" / "studies" / "throughput.yaml"
PARTS = 10  # of the study, for the memory


def time_study(folder, replications, workers):
    out, environment = folder / "study", os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-m", "hou_jax", "study", CONFIG, "--out", out]
    command += [f"--replications={replications}", f"--workers={workers}"]
    began, memory = time.perf_counter(), []
    with psutil.Popen(command, env=environment) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                sizes = [one.memory_info().rss / 1e9 for one in (process, *process.children())]
                done = min(len(list(out.glob("replicates/*/*.json"))), replications - 1)
                share = (done * PARTS // replications + 1) / PARTS
                memory.append({"share done": share, "largest process": max(sizes), "all processes": sum(sizes)})
            time.sleep(0.5)
    seconds, fits = time.perf_counter() - began, Study(out).fits()
    print("\nPeak memory in GB:", pd.DataFrame(memory).groupby("share done").max().round(2).T.to_string(), sep="\n")
    print(fits[["seconds", "sweeps"]].describe(percentiles=[0.5, 0.9]).round(1).T.to_string())
    converged = (fits.status == "converged").sum()
    print(f"{converged} of {replications} converged in {seconds:.0f} s on {workers} workers: ", end="")
    print(f"{3600 * converged / (seconds * workers):.0f} converged fits per core-hour", flush=True)
    return converged == replications


def write_for_stan(folder, count):
    plan = Plan.of(read_sections(CONFIG), CONFIG.parent)
    replicator, names = Replicator(plan.cells[0], plan.settings), {"person": "PP", "valence": "Y1", "arousal": "Y2"}
    for number in range(1, count + 1):
        simulated = replicator.simulate(number)
        table, _ = simulated.sample.table(replicator.model, simulated.y)
        table.rename(columns=names).to_csv(path := folder / f"{number}.csv", index=False)
        yield path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--stan")
    parser.add_argument("--stan-fits", type=int, default=1)
    parser.add_argument("--stan-only", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        passed = given.stan_only or time_study(Path(folder), given.replications, given.workers)
        if given.stan:
            script = Path(__file__).parent / "stan" / "throughput.py"
            subprocess.run([given.stan, script, *write_for_stan(Path(folder), given.stan_fits)], check=True)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
