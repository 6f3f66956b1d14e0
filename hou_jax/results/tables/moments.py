"""Each parameter's mean and variance across persons, over the sample's covariates and the residual distribution."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from hou_jax.models.model import Model
from hou_jax.models.ou import LOG_REGULATION
from hou_jax.models.process import Parameter
from hou_jax.results.tables.names import is_fisher_z
from hou_jax.results.tables.natural import by_itself, entangled, every_parameter

NEW_PERSONS = 128  # for each draw, where a value depends on several parameters
BATCH = 500_000  # values of person parameters at a time

Positions = Float[np.ndarray, "draw position"]
Moments = Float[np.ndarray, "2 draw"]  # the mean and the variance


def _batches(model: Model, positions: Positions) -> list[Positions]:
    size = max(1, BATCH // (max(NEW_PERSONS, model.population.persons) * len(model.process.parameters)))
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def _loadings(model: Model, batch: Positions) -> tuple[np.ndarray, np.ndarray]:
    """In the file's units, roots of the covariance that the covariates explain, and of the rest."""
    population, stretch = model.population, np.array([[p.stretch] for p in model.roles.varying])
    centres = population.centres(batch)
    explained = (centres - centres.mean(-1, keepdims=True)) / np.sqrt(population.persons)
    return stretch * explained, stretch * population.root(batch)


def fitted_variances(model: Model, positions: Positions) -> Float[np.ndarray, "2 varying draw"]:
    """Across persons and on the scale of the fit: the explained variance, and the residual one."""
    parts = [[(root**2).sum(-1).T for root in _loadings(model, batch)] for batch in _batches(model, positions)]
    return np.concatenate(parts, axis=-1)


def fitted_covariance(model: Model, positions: Positions, rows: list[int]) -> Float[np.ndarray, "draw row row"]:
    """The total across persons, of some of the varying parameters."""
    roots = (np.concatenate(_loadings(model, batch), axis=-1)[:, rows] for batch in _batches(model, positions))
    return np.concatenate([root @ root.mT for root in roots])


def _of_mixture(
    parameter: Parameter,
    centres: Float[np.ndarray, "draw group"],
    sd: Float[np.ndarray, "draw 1"],
    shares: Float[np.ndarray, " group"],
) -> Moments:
    """Of the natural value, where the fitted one is Gaussian within each group of persons."""
    centres, sd = parameter.shift + parameter.stretch * centres, parameter.stretch * sd
    if parameter.family.logarithm:
        means = np.exp(centres + sd**2 / 2)
        variances = means**2 * np.expm1(sd**2)
    elif is_fisher_z(parameter):
        # A narrow distribution needs few nodes.
        nodes, weights = np.polynomial.hermite_e.hermegauss(int(np.clip(np.quantile(sd, 0.95) * 24, 8, 48)))
        values, weights = np.tanh(centres[..., None] + sd[..., None] * nodes), weights / weights.sum()
        means = values @ weights
        variances = np.maximum(values**2 @ weights - means**2, 0)
    else:
        means, variances = centres, sd**2
    mean = means @ shares
    return np.array([mean, (variances + (means - mean[:, None]) ** 2) @ shares])


def _new_persons(
    model: Model, batches: list[Positions], count: int, rng: np.random.Generator
) -> Iterator[tuple[Float[np.ndarray, "draw varying new"], Float[np.ndarray, "draw new"]]]:
    """For each batch, residuals and their importance weights. The batches share their random numbers.

    A fast outcome's rate can shift the other rates, and rates are lognormal. So some persons are drawn from
    where the rates' first and second moments come from, which is far out in the tails.
    """
    rates = [k for k, p in enumerate(model.roles.varying) if p.family == LOG_REGULATION]
    sizes = np.array([count] + [count // 8] * (2 * len(rates)))
    normal = rng.standard_normal((len(batches[0]), len(model.roles.varying), sizes.sum()))
    for root in map(model.population.root, batches):
        tilts = np.concatenate([np.zeros((len(root), 1, root.shape[-1])), root[:, rates], 2 * root[:, rates]], axis=1)
        noise = tilts.mT.repeat(sizes, axis=-1)
        noise += normal[: len(root)]
        log_ratios = tilts @ noise - (tilts**2).sum(-1, keepdims=True) / 2
        yield root @ noise, 1 / (sizes @ np.exp(log_ratios))


def natural_moments(model: Model, positions: Positions, new_persons: int = NEW_PERSONS) -> dict[Parameter, Moments]:
    """By formula or quadrature. Only what `entangled` changes is simulated, which leaves little noise."""
    population, roles, rng = model.population, model.roles, np.random.default_rng(0)
    # Persons with the same covariates have the same centre. A missing value is unlike any other.
    _, members, counts = np.unique(model.panel.x, axis=0, return_index=True, return_counts=True)
    found, batches = [], _batches(model, positions)
    simulated = _new_persons(model, batches, new_persons if roles.varying else 1, rng)
    for batch, (residuals, weights) in zip(batches, simulated, strict=True):
        parts, centres = population.layout.split(batch), population.centres(batch)
        moments = {
            p: _of_mixture(p, centres[:, k, members], parts.sd[:, k, None], counts / counts.sum())
            for k, p in enumerate(roles.varying)
        }
        for p, value in zip(roles.shared, parts.shared.T, strict=True):
            moments[p] = np.array([by_itself(p, value), np.zeros_like(value)])

        like = np.resize(rng.permutation(population.persons), weights.shape[-1])
        theta = every_parameter(model, batch, centres[..., like] + residuals)
        for p, values in entangled(model, theta).items():
            if p in moments:
                (mean, variance), plain = moments[p], by_itself(p, theta[model.process.parameters.index(p)])
                change = weights * (values - plain)
                variance = variance + (change * (values + plain - 2 * mean[:, None])).sum(-1) - change.sum(-1) ** 2
                moments[p] = np.array([mean + change.sum(-1), np.maximum(variance, 0)])
        found.append(moments)
    return {p: np.concatenate([moments[p] for moments in found], axis=1) for p in found[0]}
