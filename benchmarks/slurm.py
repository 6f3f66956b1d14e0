"""A small study on SLURM, with a task cancelled in mid-replicate, against the same study run locally.

    scripts/one-node-slurm python -m benchmarks.slurm [OUT]

It also sends the other task the signal of a pre-emption, after which that task must return and finish the study.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hou_jax as hou

CONFIG = {
    "design": {"persons": 8, "outcomes": ["y"], "occasions": 12, "missed": 0.2},
    "model": {"process": "var"},
    "truth": {"values": {"pop_mean[lag]": 0.3, "pop_sd[all]": 0.2}},
    "sampler": {"chains": 2, "warmup": 60, "draws": 200},
    "study": {"replications": 12, "grid": {"truth.values.pop_sd[baseline]": [0.5, 1]}},
    "slurm": {"tasks": 2, "minutes": 30},
}
PATIENCE = 600  # seconds


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, slurm("squeue")
        time.sleep(0.25)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("replicates/*/*.json")}


def main():
    out = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
    study = hou.study(CONFIG, out / "slurm", slurm=True)
    cancelled, preempted = study.jobs
    wait_until(lambda: len({path.parent for path in stamps(study.folder)}) == 2)  # each task has finished one
    slurm("scancel", cancelled)
    slurm("scancel", "--signal=USR2", preempted)
    wait_until(lambda: slurm("squeue", "--noheader", "--format=%T") == "PENDING")
    early = stamps(study.folder)
    print(f"Cancelled {cancelled} and pre-empted {preempted}, which is back in the queue:\n{study}", flush=True)
    assert study.status().pending.all()
    slurm("scontrol", "update", f"JobId={preempted}", "StartTime=now")  # SLURM would hold it for two minutes
    wait_until(lambda: not slurm("squeue", "--noheader"))
    print(study, flush=True)
    assert early.items() <= stamps(study.folder).items(), "a finished replicate was run again"

    local = hou.study(CONFIG, out / "local", workers=1)
    assert not (local.counts.failed.any() or local.counts.pending.any())
    for name in ("replicates.csv", "summary.csv"):
        assert (study.folder / name).read_bytes() == (local.folder / name).read_bytes(), f"{name} differs"
    print(f"replicates.csv and summary.csv are the same, byte for byte, in {study.folder} and {local.folder}.")


if __name__ == "__main__":
    main()
