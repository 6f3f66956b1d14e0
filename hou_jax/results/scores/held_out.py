"""The new-person and forecast scores: a person's answers, or the last of them, predicted without having been seen.

For each population draw, importance sampling integrates the person's parameters out of the density of
the held-out answers. The reciprocals of those densities are the weights that take the answers out of the
posterior, and the reciprocal of a noisy estimate is too large on average. So the person's own posterior
draw is one of the importance points, which makes the reciprocal unbiased, even where the proposal misses
a mode. That needs a proposal that has not seen the draw: each half of the run is scored with a proposal
fitted to the other half.
"""

from contextlib import suppress

import numpy as np
from arviz_stats.base import array_stats
from jaxtyping import Float

from hou_jax.core.errors import ConfigError
from hou_jax.results.result import Result
from hou_jax.results.scores.draws import PersonDraws
from hou_jax.results.scores.likelihood import Likelihood
from hou_jax.results.scores.proposal import Populations, Proposal
from hou_jax.results.scores.score import Score, Term, summed

POINTS = 32  # for each population draw
PROPOSAL_DRAWS = 4000


def _halves(draws: Float[np.ndarray, "chain draw ..."]) -> list[Float[np.ndarray, "draw ..."]]:
    """The earlier draws of all chains, and the later."""
    return np.array_split(draws.swapaxes(0, 1).reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:]), 2)


def _smoothed_reciprocals(log_density: Float[np.ndarray, " draw"]) -> tuple[Float[np.ndarray, " draw"], float]:
    """Normalised log weights, and Pareto k. A stuck chain, or a draw that dwarfs the rest, leaves no tail to fit."""
    with np.errstate(all="ignore"), suppress(ValueError):
        log_weights, k = array_stats.psislw(log_density)  # which takes the reciprocals itself
        if np.isfinite(k) and not np.isnan(log_weights).any():
            return log_weights, float(k)
    return -log_density - np.logaddexp.reduce(-log_density), np.inf


def _reweighted(log_density: Float[np.ndarray, "chain draw"], answers: int) -> Term:
    """The log density of answers under the posterior that has not seen them, from draws of the one that has."""
    log_weights, k = _smoothed_reciprocals(log_density.ravel())
    columns = {"score": np.logaddexp.reduce(log_weights + log_density.ravel()), "answers": answers, "pareto_k": k}
    return Term(columns, -log_density.size * np.exp(log_weights).reshape(log_density.shape))


class HeldOut:
    """Holds out each person's last `occasions`, or else all of them."""

    def __init__(self, result: Result, draws: int, occasions: int | None = None) -> None:
        model, self._seed = result.model, result.config.sampler.seed
        self._scored, self._plenty = PersonDraws(result, draws), PersonDraws(result, PROPOSAL_DRAWS)
        self._roots = model.population.root(self._scored.position)
        self._whole, self._early = Likelihood(model), Likelihood(model, occasions) if occasions else None
        self.answers = self._whole.answers - (self._early.answers if self._early else 0)

    def _log_density(
        self, person: int, theta: Float[np.ndarray, "... point parameter"], log_weights: Float[np.ndarray, "... point"]
    ) -> Float[np.ndarray, "..."]:
        """Successive one-step-ahead densities multiply to the joint one, which is the ratio of two likelihoods."""
        whole = np.logaddexp.reduce(self._whole(person, theta) + log_weights, axis=-1)
        if self._early is None:
            return whole - np.log(theta.shape[-2])
        return whole - np.logaddexp.reduce(self._early(person, theta) + log_weights, axis=-1)

    def _integrated(self, person: int) -> Float[np.ndarray, "chain draw"]:
        scored, rng, estimates = self._scored, np.random.default_rng([self._seed, person]), []
        if not self._roots.size:
            return self._log_density(person, scored.common[..., None, :], np.zeros(1))
        halves = map(_halves, (scored.centres(person), self._roots, scored.common, scored.varying(person)))
        for centre, root, common, own, others in zip(*halves, _halves(self._plenty.varying(person))[::-1], strict=True):
            proposal = Proposal(others, Populations(centre, root), rng)
            noise = proposal.draw(rng, POINTS)
            noise[:, 0] = np.linalg.solve(root, (own - centre)[..., None])[..., 0]
            theta = np.concat([centre[:, None] + noise @ root.mT, np.repeat(common[:, None], POINTS, 1)], axis=-1)
            estimates.append(self._log_density(person, theta, proposal.log_weights(noise)))
        return np.concatenate(estimates).reshape(-1, len(self._roots)).T

    def __call__(self, person: int) -> Term:
        return _reweighted(self._integrated(person), self.answers[person])


def new_person(result: Result, draws: int) -> Score:
    if len(result.record.panel.persons) == 1:
        raise ConfigError("The new-person score needs several persons. For one, use DIC or the forecast score.")
    meaning = (
        "Higher is better. It is the log density of each person's answers given their covariates and the other "
        "persons, with that person's parameters integrated out."
    )
    return _score(result, "New-person score", meaning, HeldOut(result, draws))


def forecast(result: Result, draws: int, occasions: int) -> Score:
    last = f"{occasions:,} occasions" if occasions > 1 else "occasion"
    meaning = (
        f"Higher is better. It is the one-step-ahead log density of each person's last {last}, held out for one "
        "person at a time."
    )
    return _score(result, "Forecast score", meaning, HeldOut(result, draws, occasions))


def _score(result: Result, name: str, meaning: str, held_out: HeldOut) -> Score:
    """Persons with nothing to predict have no term."""
    if not held_out.answers.any():
        raise ConfigError("Nobody's last occasions have a term in the likelihood. Hold out more `occasions`.")
    return summed(result, name, meaning, held_out, np.flatnonzero(held_out.answers).tolist())
