"""What checkpoints cost, what a lean fit saves, and how long the path from the last draw to the last file takes.

    python -m benchmarks.runs [PERSONS] [DRAWS]

Each figure is the median of three, on a simulated study of 50 occasions per person.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

import hou_jax as hou
from tests.studies import ROLES, ratings

STUDY = {**ROLES, "person_covariates": ["age", "group"], "time_covariates": ["event"], "progress": False}


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def report(name, measure):
    print(f"{name}: {median(measure() for _ in range(3)):.2f} s", flush=True)


def main(folder, persons=300, draws=1000):
    table = ratings(persons=persons, occasions=50)

    def fit(lean=False, **options):
        return hou.fit(table, **STUDY, sampler=hou.Gibbs(warmup=draws // 5, draws=draws, lean=lean), **options)

    def sampler_seconds(**options):
        return sum(fit(**options).info["stage_seconds"].values())

    record = fit().record  # and all is compiled
    report("Warm-up and sampling, without checkpoints", sampler_seconds)
    report("Warm-up and sampling, with checkpoints", lambda: sampler_seconds(out=folder / "run", overwrite=True))
    report("The persons' table", lambda: seconds(hou.Fit(record).persons))
    report("Both tables and every file", lambda: seconds(lambda: hou.Fit(record).save(folder / "run", overwrite=True)))

    for lean in (False, True):
        tracemalloc.start()
        fit(lean, out=folder / "run", overwrite=True)
        peak, size = tracemalloc.get_traced_memory()[1], (folder / "run" / "posterior.nc").stat().st_size
        tracemalloc.stop()
        print(f"lean={lean}: at most {peak / 1e6:.0f} MB of arrays, and {size / 1e6:.0f} MB of posterior.nc")

    (folder / "bad.yaml").write_text("data: {file: a.csv, time: t, outcomes: y}\nmodel: {shard: []}")
    command = [sys.executable, "-m", "hou_jax", "fit", folder / "bad.yaml", "--out", folder / "none"]
    report("A config error, from the shell", lambda: seconds(lambda: subprocess.run(command, capture_output=True)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *map(int, sys.argv[1:]))
