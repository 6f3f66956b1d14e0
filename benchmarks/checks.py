"""How often the posterior predictive checks flag a right model, and how often a wrong one.

python -m benchmarks.checks [STUDIES]

Each study is simulated from a fitted model, spoiled in one way or left as it is, and fitted again.
"""

import sys
from collections import Counter

import numpy as np

import hou_jax as hou
from tests.studies import ROLES, ratings

PERSONS, OCCASIONS = 30, 50
OUTCOMES = ROLES["outcomes"]
MODELS = {"OU": hou.OU(), "VAR": hou.VAR(interval=1)}


def simulated_from(fit, table, seed):
    return table.assign(**dict(zip(OUTCOMES, fit.predict.replicates(1, seed=seed)[0].to_numpy().T, strict=True)))


def _deviations(table):
    return table[OUTCOMES] - table.groupby("id")[OUTCOMES].transform("mean")


def _plus(table, added):
    return table.assign(**(table[OUTCOMES] + added))


def heavy_tails(table, rng, degrees=4):
    """Deviations from each person's mean become Student's t, with the same variance."""
    stretch = np.sqrt((degrees - 2) / rng.chisquare(degrees, (len(table), 1)))
    return _plus(table, _deviations(table) * (stretch - 1))


def trend(table, rng, rise=1.0):
    """Everybody rises by `rise` within-person sds from the start to the end."""
    return _plus(table, np.outer(table.hours / table.hours.max(), rise * _deviations(table).std()))


def daily_cycle(table, rng, amplitude=0.5):
    return _plus(table, np.outer(np.sin(2 * np.pi * table.hours / 24), amplitude * _deviations(table).std()))


CASES = {
    "as simulated": lambda table, rng: table,
    "heavy tails": heavy_tails,
    "trend": trend,
    "daily cycle": daily_cycle,
}


def main(studies=10):
    table = ratings(PERSONS, OCCASIONS)
    print("| Model | Data | Flagged | By |\n|---|---|---|---|")
    for name, model in MODELS.items():

        def fit(data, seed, model=model, **roles):
            sampler = hou.Gibbs(chains=2, warmup=100, draws=100, seed=seed)
            return hou.fit(data, **ROLES, **roles, time_unit="hours", model=model, sampler=sampler, progress=False)

        first = fit(table, 0)
        cases = [(label, spoil, []) for label, spoil in CASES.items()]
        for label, spoil, terms in [*cases, ("trend, modelled", trend, ["time_since_start"])]:
            found = []
            for seed in range(studies):
                data = spoil(simulated_from(first, table, seed), np.random.default_rng(seed))
                found.append(fit(data, seed, time_covariates=terms).check.posterior(seed=seed + 1000))
            by = Counter(check.name for checks in found for check in checks.values() if not check.passed)
            names = ", ".join(f"`{check}` {count}" for check, count in by.most_common())
            print(
                f"| {name} | {label} | {sum(not checks.passed for checks in found)} of {studies} | {names} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
