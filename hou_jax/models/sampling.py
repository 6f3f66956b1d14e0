"""Populations from the prior, and persons from a population. All in NumPy, on the standardised scale."""

import numpy as np
from jaxtyping import Float

from hou_jax.models.population import Population


def draw_prior(population: Population, rng: np.random.Generator, count: int) -> Float[np.ndarray, "count position"]:
    """Positions with positive sds. A missing person covariate stays at its first guess."""
    layout = population.layout
    normal = layout.split(rng.normal(population.location, population.scale, (count, len(population.scale))))
    shape = layout.split(population.scale).z_partial
    # A partial correlation is 2 Beta - 1, so its Fisher z is half the log ratio of two gamma variates.
    first, second = rng.gamma(shape, size=(2, count, len(shape)))
    coefficients = normal.mean, normal.effect.reshape(count, -1), normal.shared, np.log(np.abs(normal.log_error_sd))
    return np.hstack([*coefficients, np.zeros_like(normal.imputed), np.abs(normal.sd), np.log(first / second) / 2])


def draw_persons(
    population: Population, rng: np.random.Generator, position: Float[np.ndarray, "... position"]
) -> Float[np.ndarray, "... varying person"]:
    """The varying parameters of new persons who have the population's covariates."""
    centres = population.centres(position)
    return centres + population.root(position) @ rng.standard_normal(centres.shape)
