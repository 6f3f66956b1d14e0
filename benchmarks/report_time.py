"""What the default report adds to the paper-shaped fit: python -m benchmarks.report_time

Each pair of a fit and its report runs in a new process with no compilation cache, as a user's first does.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import DATA

REPEATS = 3


def once():
    began = time.perf_counter()
    import hou_jax as hou

    fit = hou.fit(DATA / "core_affect_sim.csv", progress=False)
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "run"))
        fitted, cpu = time.perf_counter(), time.process_time()
        fit.report(Path(folder, "report.html"))
    added = time.perf_counter() - fitted
    print(
        f"fit {fitted - began:.1f} s, report {added:.2f} s ({time.process_time() - cpu:.2f} CPU s): "
        f"{added / (fitted - began):.1%} more"
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["--once"]:
        once()
    else:
        cold = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
        for _ in range(REPEATS):
            subprocess.run([sys.executable, "-m", "benchmarks.report_time", "--once"], env=cold, check=True)
