"""A simulated study of any number of outcomes, from the tests' oracle and not from the package."""

import itertools

import numpy as np
import pandas as pd

from tests import oracle

# The mean and the between-person sd of each family. Time is in hours.
POPULATION = {
    "baseline": (5, 1),
    "log_variance": (0, 0.4),
    "z_correlation": (0.2, 0.15),
    "log_regulation": (-1.2, 0.3),
}
COUPLING_SDS = 0.25, 0.1  # of the means over the pairs, and between persons
ERROR_VARIANCE = 0.2


def full_drift_study(size, persons, occasions, seed=1):
    """Six prompts a day in two-hour slots, of which four in five are answered.

    Returns the table, its columns' roles, and each parameter's true mean and sd.
    """
    rng, outcomes, tables = np.random.default_rng(seed), [f"y{k + 1}" for k in range(size)], []
    labels = {"z_correlation": [f"{a}:{b}" for a, b in itertools.combinations(outcomes, 2)]}
    population = {f"{f}:{name}": moments for f, moments in POPULATION.items() for name in labels.get(f, outcomes)}
    for a, b in itertools.permutations(outcomes, 2):
        population[f"coupling:{a}:{b}"] = rng.normal(0, COUPLING_SDS[0]), COUPLING_SDS[1]
    for person in range(persons):
        values = {name: rng.normal(*moments) for name, moments in population.items()}
        day, slot = np.divmod(np.sort(rng.choice(occasions * 5 // 4, occasions, replace=False)), 6)
        hours = 24 * day + 2 * (slot + rng.uniform(0.1, 0.9, occasions))
        y = oracle.simulate(
            rng, values | {f"error:{a}": ERROR_VARIANCE for a in outcomes}, outcomes, np.diff(hours), {}
        )
        tables.append(pd.DataFrame(y.round(2), columns=outcomes).assign(person=person, hours=hours))
    return pd.concat(tables), {"person": "person", "time": "hours", "outcomes": outcomes}, population
