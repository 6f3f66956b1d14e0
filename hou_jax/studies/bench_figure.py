"""The figure of a sampler benchmark: a panel per measure, a row per variant, and a dot per seed."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from hou_jax.runs.diagnostics import MAX_R_HAT
from hou_jax.studies.agreement import AGREEMENT

PANELS = {
    "seconds": "Whole process (s)",
    "compile_seconds": "Compile (s)",
    "warmup_seconds": "Warm-up (s)",
    "peak_gb": "Peak memory (GB)",
    "least_ess_per_second": "Least ESS per second",
    "median_ess_per_second": "Median ESS per second",
    "least_ess_per_gradient": "Least ESS per gradient",
    "median_ess_per_gradient": "Median ESS per gradient",
    "r_hat": "Largest R-hat",
    "divergences": "Divergences",
    "mean_distance_mcse": "Means from reference (MC errors)",
    "mean_distance_sd": "Means from reference (sds)",
}
LIMITS = {"r_hat": MAX_R_HAT, "mean_distance_mcse": AGREEMENT}
MARKS = {"converged": ("o", "#0072B2"), "not converged": ("X", "#D55E00"), "approximate": ("D", "#009E73")}


def draw_bench(table: pd.DataFrame) -> Figure:
    rows, variants = pd.factorize(table.variant)
    figure = Figure(figsize=(13, 3.2 + 0.75 * len(variants)), layout="constrained")
    for axes, (column, title) in zip(figure.subplots(3, 4, sharey=True).flat, PANELS.items(), strict=True):
        values = table.reindex(columns=[column])[column]
        for status, (marker, colour) in MARKS.items():
            chosen = table.status == status
            axes.plot(values[chosen], rows[chosen], marker, color=colour, alpha=0.7, clip_on=False, in_layout=False)
        if column in LIMITS:
            axes.axvline(LIMITS[column], color="grey", linestyle="--", linewidth=1)
        if values.min() > 0 and values.max() > 20 * values.min():
            axes.set_xscale("log")
            axes.xaxis.set(major_locator=LogLocator(), major_formatter=StrMethodFormatter("{x:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        else:
            left = 1 if column == "r_hat" else 0
            axes.set_xlim(left, left + 1.1 * max(axes.get_xlim()[1] - left, 0.001))
            axes.locator_params(axis="x", nbins=4)
        axes.set_title(title, fontsize=10, loc="left")
        axes.set(yticks=range(len(variants)), yticklabels=variants, ylim=(len(variants) - 0.5, -0.5))
        axes.grid(axis="y", color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    keys = [Line2D([], [], marker=marker, color=colour, linestyle="") for marker, colour in MARKS.values()]
    figure.legend(keys, MARKS, loc="outside lower center", ncols=len(MARKS), frameon=False)
    return figure
