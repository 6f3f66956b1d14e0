"""An importance density for one person's parameters, which follows the population from draw to draw.

A Gaussian mixture is fitted to the person's posterior draws. Each component, divided by the average
population, leaves a Gaussian stand-in for the person's likelihood near one mode; times the population
of a given draw, it is a component again. Two defensive components are added: a wide one, and the
population itself, which bounds the weights.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

MOST_MODES, ROUNDS = 3, 12
DRAWS_PER_DIMENSION = 25  # that each component needs
WIDE_SHARE, POPULATION_SHARE = 0.12, 0.08
WIDENING = 2.5  # of the variance


class Gaussians(NamedTuple):
    share: Float[np.ndarray, " component"]
    mean: Float[np.ndarray, "component varying"]
    cov: Float[np.ndarray, "component varying varying"]


class Populations(NamedTuple):
    """In each draw, the person's parameters are `centre + root @ noise`, with standard normal noise."""

    centre: Float[np.ndarray, "draw varying"]
    root: Float[np.ndarray, "draw varying varying"]

    @property
    def cov(self) -> Float[np.ndarray, "varying varying"]:
        """Of all the draws' populations together."""
        spread = self.centre - self.centre.mean(0)
        return (self.root @ self.root.mT).mean(0) + spread.T @ spread / len(spread)


def _log_densities(
    points: Float[np.ndarray, "... point varying"],
    mean: Float[np.ndarray, "component ... varying"],
    whitener: Float[np.ndarray, "component ... varying varying"],
) -> Float[np.ndarray, "component ... point"]:
    """Without the constant. A whitener is the Cholesky factor of a precision."""
    whitened = (points - mean[..., None, :]) @ whitener
    return np.log(np.einsum("...kk->...k", whitener)).sum(-1)[..., None] - np.vecdot(whitened, whitened) / 2


def _moments(
    draws: Float[np.ndarray, "draw varying"],
    membership: Float[np.ndarray, "component draw"],
    guess: Float[np.ndarray, "varying varying"],
    weight: float,
) -> Gaussians:
    """Covariances lean on `guess` as on `weight` draws, and are the wider the fewer draws they rest on."""
    counts = membership.sum(1)
    mean = membership @ draws / counts[:, None]
    spread = draws - mean[:, None]
    scatter = (spread.mT * membership[:, None]) @ spread + weight * guess
    return Gaussians(counts / len(draws), mean, scatter / np.maximum(counts, weight)[:, None, None])


def _fit(draws: Float[np.ndarray, "draw varying"], population_cov: np.ndarray, rng: np.random.Generator) -> Gaussians:
    """The modes by expectation-maximisation, then one wide component."""
    count, size = draws.shape
    overall = _moments(draws, np.ones((1, count)), population_cov, 0.1)
    # Far-apart seeds, so that a small mode gets a component.
    whitener, closeness = np.linalg.cholesky(np.linalg.inv(overall.cov)), np.zeros((0, count))
    for _ in range(int(np.clip(count // (DRAWS_PER_DIMENSION * size), 1, MOST_MODES))):
        distance = (closeness.max() - closeness.max(0)) ** 2 if len(closeness) else 1
        seed = draws[np.argmax(distance / rng.exponential(size=count))]
        closeness = np.r_[closeness, _log_densities(draws, seed[None], whitener)]
    for _ in range(ROUNDS):
        membership = np.exp(closeness - closeness.max(0)) + 1e-12
        modes = _moments(draws, membership / membership.sum(0), overall.cov[0], size)
        whitener = np.linalg.cholesky(np.linalg.inv(modes.cov))
        closeness = np.log(modes.share)[:, None] + _log_densities(draws, modes.mean, whitener)
    share = np.r_[modes.share * (1 - WIDE_SHARE - POPULATION_SHARE), WIDE_SHARE]
    return Gaussians(share, np.r_[modes.mean, overall.mean], np.r_[modes.cov, WIDENING * overall.cov])


class Proposal:
    """Over the noise of `Populations`, one mixture for each of its draws."""

    def __init__(self, draws: Float[np.ndarray, "seen varying"], of: Populations, rng: np.random.Generator) -> None:
        size, cov = draws.shape[1], of.cov
        mixture, root = _fit(draws, cov, rng), np.linalg.cholesky(cov)
        inverse = np.linalg.inv(root)
        # A likelihood cannot widen the population: where a component is the wider, it only shifts it.
        variances, axes = np.linalg.eigh(inverse @ mixture.cov @ inverse.T)
        axes = inverse.T @ axes
        precision = axes * np.maximum(1 / variances - 1, 0)[:, None] @ axes.mT
        slope = (mixture.mean - of.centre.mean(0)) @ inverse.T @ inverse  # of the stand-in, at the component's mean

        pull = slope[:, None] + (mixture.mean[:, None] - of.centre) @ precision
        whitener = np.linalg.cholesky(np.eye(size) + of.root.mT @ precision[:, None] @ of.root)
        self._whitener = np.r_[whitener, np.broadcast_to(np.eye(size), (1, *of.root.shape))]
        self._root = np.r_[np.linalg.inv(whitener), self._whitener[-1:]]
        pull = np.r_[pull, np.zeros_like(pull[:1])][..., None, :]
        self._mean = (pull @ of.root @ self._root.mT @ self._root)[..., 0, :]
        self._share = np.r_[mixture.share, POPULATION_SHARE]

    def draw(self, rng: np.random.Generator, points: int) -> Float[np.ndarray, "draw point varying"]:
        draws, size = self._mean.shape[1:]
        chosen, draw = rng.choice(len(self._share), (draws, points), p=self._share), np.arange(draws)[:, None]
        from_each = rng.standard_normal((draws, points, size)) @ self._root
        return self._mean[chosen, draw] + from_each[chosen, draw, np.arange(points)]

    def log_weights(self, noise: Float[np.ndarray, "draw point varying"]) -> Float[np.ndarray, "draw point"]:
        """The population's density over the proposal's."""
        each = _log_densities(noise, self._mean, self._whitener)
        highest = each.max(0)
        return each[-1] - highest - np.log(np.tensordot(self._share, np.exp(each - highest), 1))
