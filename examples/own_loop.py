"""Mini-batch descent written by hand, from `update` and `lax.scan`."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax

import jaxreg

rng = np.random.default_rng(0)
x = rng.uniform(0, 2, 100)
y = 4 + 3 * x + rng.normal(size=100)

optimizer = optax.sgd(jaxreg.inverse_time(10, 100))


def step(state, batch):
    params, opt_state, value = jaxreg.update(
        *state, *batch, objective=jaxreg.mse, optimizer=optimizer
    )
    return (params, opt_state), value


def epoch(state, key):
    rows = jax.random.permutation(key, 100).reshape(10, 10)
    state, values = jax.lax.scan(step, state, (jax.numpy.take(x, rows), jax.numpy.take(y, rows)))
    return state, values.mean()


start, shuffles = jax.random.split(jax.random.key(0))
params = jaxreg.init_params(start, 1)
(params, _), losses = jax.lax.scan(
    epoch, (params, optimizer.init(params)), jax.random.split(shuffles, 20)
)

_, ax = plt.subplots(layout="constrained")
ax.plot(range(1, 21), losses, "o-")
ax.set(xlabel="epoch", ylabel="mean loss of its batches", xticks=range(0, 21, 5))
ax.set_title(f"y = {params.intercept:.2f} + {params.coef[0]:.2f}·x")
plt.savefig("own_loop.png")
