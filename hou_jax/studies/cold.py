"""Timing a command in a process of its own."""

import contextlib
import os
import subprocess
import tempfile
import time
from typing import NamedTuple

import psutil

POLL_SECONDS = 0.05


class Timing(NamedTuple):
    seconds: float
    peak_gb: float
    status: int
    errors: str


def run_cold(*command: object) -> Timing:
    """Run with an empty compilation cache. Memory is polled: the system's own peak includes this process's."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+", errors="replace") as errors:
        environment, began, peak = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}, time.perf_counter(), 0
        with psutil.Popen(
            list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, stderr=errors
        ) as process:
            while process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    peak = max(peak, process.memory_info().rss)
                time.sleep(POLL_SECONDS)
        seconds = time.perf_counter() - began
        errors.seek(0)
        return Timing(seconds, peak / 1e9, process.returncode, errors.read())
