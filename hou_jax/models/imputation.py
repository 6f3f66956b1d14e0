"""Missing numeric person covariates, as unknowns that are sampled with the population.

The incomplete covariates follow a multivariate normal regression on the complete ones. Its
coefficients and covariance have a weak conjugate prior and are integrated out, which leaves a
matrix t density and no further parameters.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

RIDGE = 0.01  # the coefficients' prior precision, in units of the residual one
SCATTER = 0.1  # the inverse Wishart prior's scale, times the identity
SPARE_DEGREES = 2  # that prior's degrees of freedom, beyond its dimension


class Imputation(NamedTuple):
    """An unknown is a missing value's distance from a first guess, in `spread`s."""

    slot: Int[Any, "covariate person"]  # counts the unknowns from one; zero where the value is known
    spread: Float[Any, " unknown"]
    incomplete: Int[Any, " incomplete"]
    basis: Float[Any, "predictor person"]  # basisᵀ basis is the regression's hat matrix

    def shifts(self, unknowns: Float[Any, "... unknown"]) -> Float[Any, "... covariate person"]:
        xp = unknowns.__array_namespace__()
        return xp.concat([xp.zeros_like(unknowns[..., :1]), unknowns * self.spread], axis=-1)[..., self.slot]

    def log_density(self, x: Float[Any, "covariate person"]) -> Float[Any, ""]:
        """Of the incomplete covariates given the others, up to a constant."""
        xp, values = x.__array_namespace__(), x[self.incomplete]
        explained, (size, persons) = values @ self.basis.T, values.shape
        scatter = SCATTER * np.eye(size) + values @ values.T - explained @ explained.T
        return -(size + SPARE_DEGREES + persons) * xp.log(xp.diag(xp.linalg.cholesky(scatter))).sum()


def _basis(predictors: Float[np.ndarray, "predictor person"]) -> Float[np.ndarray, "predictor person"]:
    return np.linalg.solve(np.linalg.cholesky(predictors @ predictors.T + RIDGE * np.eye(len(predictors))), predictors)


def first_guess(x: Float[np.ndarray, "covariate person"]) -> tuple[Float[np.ndarray, "covariate person"], Imputation]:
    """Fill each NaN of standardised covariates by a regression on the others. Only speed depends on how well."""
    missing, filled, ones = np.isnan(x), np.nan_to_num(x), np.ones((1, x.shape[1]))
    incomplete, spread = np.flatnonzero(missing.any(1)), np.ones(x.shape)
    for row in np.tile(incomplete, 5):
        others, known = np.r_[ones, np.delete(filled, row, axis=0)], ~missing[row]
        inverse = np.linalg.inv(others[:, known] @ others[:, known].T + np.eye(len(others)))
        predicted = inverse @ others[:, known] @ filled[row, known] @ others
        filled[row, ~known] = predicted[~known]
        spread[row] = np.sqrt((SCATTER + np.sum((filled[row] - predicted) ** 2)) / max(1, known.sum() - len(others)))
    slot = np.where(missing, missing.cumsum().reshape(x.shape), 0)
    basis = _basis(np.r_[ones, np.delete(x, incomplete, axis=0)])
    return filled, Imputation(slot, np.minimum(spread[missing], 1), incomplete, basis)
