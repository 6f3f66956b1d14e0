"""Scores for comparing fits, and prior sensitivity."""

import pandas as pd

from hou_jax.core.errors import checked_count
from hou_jax.results.result import Result
from hou_jax.results.scores.deviance import dic
from hou_jax.results.scores.held_out import forecast, new_person
from hou_jax.results.scores.score import Score
from hou_jax.results.scores.sensitivity import prior_sensitivity
from hou_jax.runs.diagnostics import MIN_WEIGHTS

DRAWS = 1000


class Scores:
    """Scores are in the file's units, and have each person's term under `persons`."""

    def __init__(self, result: Result) -> None:
        self._result = result

    def dic(self) -> Score:
        """With the states integrated out, and conditional on person parameters."""
        return dic(self._result)

    def new_person(self, draws: int = DRAWS) -> Score:
        """How well the other persons predict each person, from up to `draws` draws of the population."""
        return new_person(self._result, checked_count("draws", draws, MIN_WEIGHTS))

    def forecast(self, occasions: int = 1, draws: int = DRAWS) -> Score:
        """How well each person's last `occasions` are predicted one step ahead, when they are held out."""
        draws = checked_count("draws", draws, MIN_WEIGHTS)
        return forecast(self._result, draws, checked_count("occasions", occasions))

    def prior_sensitivity(self) -> pd.DataFrame:
        """For each population quantity, how far it leans on the priors. The most sensitive come first."""
        return prior_sensitivity(self._result)
