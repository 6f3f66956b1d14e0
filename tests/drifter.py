"""A sampler that ignores the data and compiles at once, for tests of what surrounds a sampler."""

from dataclasses import dataclass

import numpy as np
from jax import random

import hou_jax as hou


@dataclass(frozen=True)
class Drifter:
    """Its tuning depends on what the chains return, and changes shape in warm-up and after, as a real one's does."""

    def blank_tuning(self, target):
        return {"scales": np.ones(1)}

    def init(self, target, chains, rng):
        population = target.population
        shapes = population.scale.shape, (population.layout.varying, population.persons)
        return hou.State(*(rng.uniform(size=(chains, *shape)) for shape in shapes)), self.blank_tuning(target)

    def warm_up(self, target, states, tuning, advance, sweeps, rng):
        for _ in range(4):
            states, trace = advance(states, tuning, sweeps // 4, 1)
            tuning = {"scales": np.array([trace.info["noise"].mean(), rng.uniform()])}
        return states, tuning

    def adapt(self, target, tuning, trace, rng):
        assert tuning["scales"].flags.c_contiguous  # as after a checkpoint
        seen = trace.position.mean() + trace.persons.mean()
        return {"scales": np.array([tuning["scales"].mean(), seen / (1 + seen), rng.uniform()])[::-1]}

    def step(self, key, state, tuning, target):
        noise = tuning["scales"].mean() * random.uniform(key, state.position.shape)
        return hou.Step(hou.State(noise + state.position / 9, noise[0] + state.persons / 9), {}, {"noise": noise})


def build(settings):
    return Drifter()
