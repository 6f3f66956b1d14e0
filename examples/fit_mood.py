"""Does neuroticism go with lower and more variable valence? Fit the simulated study and see."""

from pathlib import Path

import pandas as pd

import hou_jax as hou

HERE = Path(__file__).parent

fit = hou.fit(
    pd.read_csv(HERE / "mood.csv"),
    person="participant",
    time="timestamp",
    outcomes=["valence", "arousal"],
    time_covariates=["company"],
    person_covariates=["neuroticism", "group"],
    person_file=HERE / "people.csv",
    sampler=hou.Gibbs(seed=1),
)
print(fit)
effects = ["effect[baseline:valence, neuroticism]", "effect[log_variance:valence, neuroticism]"]
print(fit.summary().loc[effects, ["mean", "q2.5", "q97.5"]].round(2))
