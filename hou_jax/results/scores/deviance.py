"""The deviance information criterion."""

import numpy as np

from hou_jax.results.result import Result
from hou_jax.results.scores.draws import PersonDraws
from hou_jax.results.scores.likelihood import Likelihood
from hou_jax.results.scores.score import Score, Term, summed

DRAWS = 4000
MEANING = (
    "Lower is better. The states are integrated out and the deviance is conditional on person parameters, so it "
    "is not comparable with a DIC conditional on states, which BHOUM and Mplus print."
)


def dic(result: Result) -> Score:
    draws, likelihood = PersonDraws(result, DRAWS), Likelihood(result.model)

    def term(person: int) -> Term:
        theta = draws.theta(person)
        both = -2 * likelihood(person, np.vstack([*theta, theta.mean((0, 1))]))
        deviance, at_mean = both[:-1].reshape(theta.shape[:2]), float(both[-1])
        columns = {"score": 2 * deviance.mean() - at_mean, "answers": likelihood.answers[person]}
        columns |= {"mean_deviance": deviance.mean(), "effective_parameters": deviance.mean() - at_mean}
        return Term(columns, 2 * deviance)

    return summed(result, "DIC", MEANING, term, range(len(result.record.panel.persons)))
