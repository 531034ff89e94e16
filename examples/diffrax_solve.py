"""A predator-prey model, solved with adaptive steps. Needs --with diffrax."""

import diffrax
import jax
import jax.numpy as jnp


def rates(time, populations, _):
    prey, predators = populations
    return jnp.stack([prey * (1.1 - 0.4 * predators), predators * (0.1 * prey - 0.4)])


def setup():
    return (jnp.array([10.0, 5.0]),)


@jax.jit
def run(start):
    controller = diffrax.PIDController(rtol=1e-6, atol=1e-6)
    term = diffrax.ODETerm(rates)
    return diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 200, 0.1, start, stepsize_controller=controller).ys
