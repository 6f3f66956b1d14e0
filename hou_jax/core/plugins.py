"""Users' own Python files that register samplers. Only a caller can name one: a config never runs code."""

import runpy
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from hou_jax.core.errors import ConfigError
from hou_jax.core.paths import user_path


def load_plugins(files: Iterable[str | PathLike[str]]) -> list[Path]:
    """Run each file, and return their full paths."""
    paths = [user_path(file).resolve() for file in files]
    for path in paths:
        if not path.is_file():
            raise ConfigError(f"The plug-in {path} is no file. Check the path.")
        runpy.run_path(str(path))
    return paths
