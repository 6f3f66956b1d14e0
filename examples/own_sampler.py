"""A sampler of your own: blackjax's Hamiltonian Monte Carlo, with trajectories of random length.

hou-jax bench configs/bench.yaml --plugin examples/own_sampler.py
hou-jax fit configs/full.yaml --plugin examples/own_sampler.py --sampler hmc --out run
"""

import blackjax
import jax

import hou_jax as hou


def hmc(log_density, step_size, inverse_mass_matrix):
    return blackjax.dynamic_hmc(
        log_density,
        step_size,
        inverse_mass_matrix,
        integration_steps_fn=lambda key: jax.random.randint(key, (), 8, 25),
    )


hou.register_sampler("hmc", lambda settings: hou.GradientSampler(hmc, states=settings.states))
