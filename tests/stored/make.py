"""`python -m tests.stored.make run study` stores the newest format. Never remake one that has been released."""

import json
import shutil
import sys
from pathlib import Path

import hou_jax as hou
from hou_jax.core.config import FORMAT_VERSION
from hou_jax.runs import layout
from hou_jax.studies.store import PLAN
from tests.studies import ratings

STORED = Path(__file__).parent


def run():
    folder, sampler = STORED / f"version{FORMAT_VERSION}", hou.Gibbs(chains=2, warmup=100, draws=40)
    hou.fit(ratings(), person="id", time="hours", outcomes=["calm"], sampler=sampler, out=folder, overwrite=True)
    (folder / layout.LOCK).unlink(missing_ok=True)


def study():
    folder = STORED / f"study{FORMAT_VERSION}"
    shutil.rmtree(folder, ignore_errors=True)
    hou.study(folder.with_suffix(".yaml"), folder, workers=1)
    shutil.rmtree(folder / "logs")
    for path in [path for path in folder.glob("*.*") if path.name not in (PLAN, "summary.csv")]:
        path.unlink()
    plan = json.loads((folder / PLAN).read_text()) | {"base": "."}  # and not this checkout's place
    (folder / PLAN).write_text(json.dumps(plan))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        {"run": run, "study": study}[name]()
