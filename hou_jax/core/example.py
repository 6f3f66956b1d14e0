"""The bundled study: where its files are, and the `data` section that reads them."""

from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]


def folder() -> Path:
    """A wheel has the files inside the package, and a checkout beside it."""
    return next(path for path in (PACKAGE / "examples", PACKAGE.parent / "examples") if path.is_dir())


def settings() -> dict[str, Any]:
    return {
        "file": "mood.csv",
        "person": "participant",
        "time": "timestamp",
        "outcomes": ["valence", "arousal"],
        "person_covariates": ["neuroticism", "group"],
        "person_file": "people.csv",
    }
