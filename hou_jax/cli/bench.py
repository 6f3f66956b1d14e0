"""`hou-jax bench`."""

from pathlib import Path
from typing import Annotated

import typer

from hou_jax.cli.shell import FAILED, NOT_CONVERGED, Plugins

SHOWN = ["variant", "seed", "status", "seconds", "least_ess_per_second", "r_hat", "divergences", "mean_distance_mcse"]


def bench(
    config: Annotated[Path, typer.Argument(help="A YAML config; its `bench` section lists the variants and seeds.")],
    out: Annotated[Path, typer.Option(help="A new folder for the table, the figure and the runs.")] = Path("bench"),
    plugin: Plugins = None,
) -> None:
    """Compare samplers on one study, each fit in a fresh process.

    Exit status: 0 done, 1 a fit failed, 2 bad input, 3 a fit did not converge.
    """
    import hou_jax as hou

    table = hou.bench(config, out, plugins=plugin or [])
    typer.echo(table.filter(SHOWN).to_string(index=False, float_format="{:.4g}".format, na_rep=""))
    typer.echo(f"The whole table and the figure are {out / 'bench.csv'} and {out / 'bench.png'}.")
    for status, code in (("failed", FAILED), ("not converged", NOT_CONVERGED)):
        if (table.status == status).any():
            raise typer.Exit(code)
