"""Write mood.csv and people.csv, the simulated study that the examples and configs fit.

Sixty persons are prompted six times a day for ten days, and answer about four prompts in five.
The values used are in TRUTH, in the files' units.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg

PERSONS, DAYS, PROMPTS = 60, 10, 6
TRUTH = {  # mean and between-person sd
    "baseline": ([62, 48], [9, 11]),
    "log_variance": ([4.9, 5.2], [0.4, 0.4]),
    "z_correlation": ([0.3], [0.15]),
    "log_regulation": ([-1.5, -1.2], [0.4, 0.4]),
    "z_coupling": ([0], [0.1]),
    "slope": ([6, 3], [2, 1]),  # on being in company
}
ERROR_SD = [6, 7]
NEUROTICISM_ON_VALENCE = {"baseline": -4, "log_variance": 0.25}  # per sd
THERAPY_ON_VALENCE_REGULATION = 0.5


def two_by_two(logs, fisher_z):
    sd = np.exp(logs / 2)
    return np.outer(sd, sd) * np.where(np.eye(2), 1, np.tanh(fisher_z))


def simulate_person(rng, neuroticism, therapy):
    person = {family: rng.normal(mean, sd) for family, (mean, sd) in TRUTH.items()}
    for family, effect in NEUROTICISM_ON_VALENCE.items():
        person[family][0] += effect * neuroticism
    person["log_regulation"][0] += THERAPY_ON_VALENCE_REGULATION * (therapy - 0.5)
    gamma = two_by_two(person["log_variance"], person["z_correlation"])
    drift = two_by_two(person["log_regulation"], person["z_coupling"])

    minutes = 9 * 60 + 120 * np.arange(PROMPTS) + rng.integers(5, 115, (DAYS, PROMPTS)) + 1440 * np.c_[:DAYS]
    minutes = minutes[rng.random(minutes.shape) < 0.8]
    company = rng.integers(0, 2, len(minutes))
    homes = person["baseline"] + np.outer(company, person["slope"])
    states = [rng.multivariate_normal(homes[0], gamma)]
    for hours, home in zip(np.diff(minutes) / 60, homes[1:], strict=True):
        decay = linalg.expm(-drift * hours)
        noise = gamma - decay @ gamma @ decay.T
        states.append(rng.multivariate_normal(home + decay @ (states[-1] - home), noise, check_valid="raise"))
    valence, arousal = rng.normal(states, ERROR_SD).round().astype(int).T
    timestamp = pd.Timestamp("2026-05-04") + pd.to_timedelta(minutes, unit="min")
    return pd.DataFrame({"timestamp": timestamp, "valence": valence, "arousal": arousal, "company": company})


def simulate(seed=1):
    rng, ids = np.random.default_rng(seed), [f"p{number:02}" for number in range(1, PERSONS + 1)]
    neuroticism, therapy = rng.normal(size=PERSONS), np.arange(PERSONS) % 2
    series = [simulate_person(rng, *traits) for traits in zip(neuroticism, therapy, strict=True)]
    mood = pd.concat(series, keys=ids, names=["participant"]).reset_index("participant")
    traits = {"neuroticism": (3 + 0.7 * neuroticism).round(2), "group": np.where(therapy, "therapy", "control")}
    return mood, pd.DataFrame({"participant": ids, **traits})


if __name__ == "__main__":
    for name, table in zip(["mood.csv", "people.csv"], simulate(), strict=True):
        table.to_csv(Path(__file__).with_name(name), index=False, date_format="%Y-%m-%d %H:%M")
