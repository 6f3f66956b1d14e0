"""`hou-jax simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from hou_jax.cli.shell import set_up_jax
from hou_jax.core.paths import user_path


def simulate(
    source: Annotated[Path, typer.Argument(help="A YAML config with `design` and `truth` sections, or a run folder.")],
    out: Annotated[Path, typer.Option(help="The folder for data.csv, truth.json and config.yaml.")],
    seed: Annotated[int | None, typer.Option(help="The random seed; 1 unless set.")] = None,
    persons: Annotated[int | None, typer.Option(help="Overrides the design's.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a simulation in that folder.")] = False,
) -> None:
    """Simulate one data set, and save its truth beside it."""
    set_up_jax()
    from hou_jax.studies import simulation

    simulation.check_destination(user_path(out), overwrite=overwrite)
    changes: dict = {} if persons is None else {"persons": persons}
    result = simulation.simulate(source, seed=seed, **changes)
    result.save(out, overwrite=overwrite)
    typer.echo(result)
    typer.echo(f"The data and the truth are in {out}; `hou-jax fit {out / 'config.yaml'} --out RUN` fits them.")
