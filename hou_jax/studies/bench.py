"""Comparing samplers on one study, each fit in a fresh process."""

import sys
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hou_jax.api import Fit, load
from hou_jax.core.config import Config, Sections, read_sections
from hou_jax.core.errors import ConfigError, suggestion
from hou_jax.core.paths import user_path
from hou_jax.core.plugins import load_plugins
from hou_jax.core.settings.bench import Bench
from hou_jax.core.settings.sampler import check_method
from hou_jax.data.study import read_study
from hou_jax.models.model import build_model
from hou_jax.studies.agreement import distances, moments
from hou_jax.studies.bench_figure import draw_bench
from hou_jax.studies.cold import Timing, run_cold


def bench(
    config: str | PathLike[str],
    out: str | PathLike[str],
    *,
    plugins: Sequence[str | PathLike[str]] = (),
    progress: bool = True,
) -> pd.DataFrame:
    """Fit each variant of a config's `bench` section from each seed. Returns the table, as `bench.csv`."""
    path, out, files = user_path(config).resolve(), user_path(out), load_plugins(plugins)
    sections = read_sections(path)
    settings = Bench(**sections["bench"])
    configs = _configs(sections, settings)
    reference = _check_inputs(path, next(iter(configs.values())), settings, out)

    timings, flags = {}, [part for file in files for part in ("--plugin", file)]
    for (name, seed), one in configs.items():
        file = _folder(out, name, seed).with_name(f"{name}-{seed}.yaml")
        file.write_text(one.to_yaml(), encoding="utf-8")
        command = sys.executable, "-m", "hou_jax", "fit", file, "--out", _folder(out, name, seed), "--quiet", *flags
        timings[name, seed] = timing = run_cold(*command)
        if progress:
            print(f"{name}, seed {seed}: {timing.seconds:.0f} s\n{timing.errors}".strip(), file=sys.stderr)

    summaries, measures = {}, {}
    for run, timing in timings.items():
        if (_folder(out, *run) / "run.json").exists():
            fit = load(_folder(out, *run))
            summaries[run] = moments(fit)
            measures[run] = _measures(fit, summaries[run].index, timing)
    rows = []
    for run, timing in timings.items():
        row: dict[str, Any] = {"variant": run[0], "seed": run[1], "status": "failed", "seconds": timing.seconds}
        if run in measures:
            # A run of the reference variant is set against its other seeds, and never against itself.
            others = [table for other, table in summaries.items() if other[0] == reference and other != run]
            against = [reference] if isinstance(reference, pd.DataFrame) else others
            row |= measures[run] | _distances(summaries[run], against)
        rows.append(row)
    table = pd.DataFrame(rows)
    table.to_csv(out / "bench.csv", index=False, float_format="%.6g")
    draw_bench(table).savefig(out / "bench.png", dpi=150)
    return table


def _folder(out: Path, name: str, seed: int) -> Path:
    return out / "runs" / f"{name}-{seed}"


def _configs(sections: Sections, settings: Bench) -> dict[tuple[str, int], Config]:
    """Seed by seed, so that a change in the machine's load meets all variants alike."""
    configs = {}
    for seed in settings.seeds:
        for name, variant in settings.variants.items():
            try:
                config = Config.from_sections(sections | {"sampler": sections["sampler"] | variant | {"seed": seed}})
                check_method(config.sampler.method)
            except ConfigError as error:
                raise ConfigError(f"bench.variants.{name}: {error}") from None
            configs[name, seed] = config
    return configs


def _check_inputs(path: Path, config: Config, settings: Bench, out: Path) -> str | pd.DataFrame:
    """Refuse bad input before the first fit. Returns the reference: a variant's name, or a run's moments."""
    build_model(config.model, read_study(config, {}).panel)
    reference: str | pd.DataFrame = settings.reference or next(iter(settings.variants))
    if reference not in settings.variants:
        folder = path.parent / user_path(reference)
        if not folder.is_dir():
            hint = suggestion(reference, settings.variants)
            raise ConfigError(f"bench.reference: {reference!r} is no variant and no run folder. {hint}")
        reference = moments(load(folder))
    try:
        if out.exists() and any(out.iterdir()):
            raise ConfigError(f"{out} is not empty. Choose another folder.")
        (out / "runs").mkdir(parents=True)
    except OSError as error:
        raise ConfigError(f"Cannot write to {out}: {error.strerror}. Choose another folder.") from None
    return reference


def _measures(fit: Fit, quantities: pd.Index, timing: Timing) -> dict[str, Any]:
    info, summary = fit.info, fit.summary().loc[quantities]
    seconds, cpu_seconds = info["stage_seconds"], info["stage_cpu_seconds"]["sampling"]
    status = "approximate" if info["approximate"] else "converged" if fit.converged else "not converged"
    row = {"status": status, "fit_seconds": info["seconds"], **{f"{stage}_seconds": s for stage, s in seconds.items()}}
    for name, ess in (("least", summary.ess_bulk.min()), ("median", summary.ess_bulk.median())):
        row |= {f"{name}_ess": ess, f"{name}_ess_per_second": ess / seconds["sampling"]}
        row |= {f"{name}_ess_per_cpu_second": ess / cpu_seconds}
        row |= {f"{name}_ess_per_gradient": ess / (info.get("gradients") or np.nan)}
    row |= {"r_hat": summary.r_hat.max(), "transitions": fit.config.sampler.chains * info["draws"] * info["thin"]}
    return row | {name: info.get(name, np.nan) for name in ("divergences", "pareto_k")} | {"peak_gb": timing.peak_gb}


def _distances(ours: pd.DataFrame, references: list[pd.DataFrame]) -> dict[str, float]:
    """The largest over the population quantities. They are NaN if the reference is of another model."""
    if not references:
        return {}
    stacked = pd.concat(references)
    pooled = stacked.groupby(level=0).mean()
    errors = ["mcse_mean", "mcse_sd"]
    pooled[errors] = np.sqrt(stacked[errors].pow(2).groupby(level=0).sum()) / len(references)
    largest = distances(ours, pooled).max(skipna=False)
    shifts = (ours["mean"] - pooled["mean"]).abs() / pooled.sd
    in_sds = {"mean_distance_sd": shifts, "pop_mean_distance_sd": shifts.filter(like="pop_mean[")}
    in_errors = {"mean_distance_mcse": largest["mean"], "sd_distance_mcse": largest["sd"]}
    return in_errors | {name: values.max(skipna=False) for name, values in in_sds.items()}
