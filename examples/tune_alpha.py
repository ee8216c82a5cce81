"""Tune alpha by gradient descent on a validation loss, through the fit itself."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax

import jaxreg

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 40))
y = X @ rng.normal(size=40) / 4 + 2 * rng.normal(size=400)


@jax.jit
@jax.value_and_grad
def validation_loss(log_alpha):
    model = jaxreg.fit(X[:60], y[:60], alpha=jax.numpy.exp(log_alpha))
    return jaxreg.evaluate(model, X[60:], y[60:])["loss"]


log_alpha, optimizer, visited = jax.numpy.log(0.02), optax.sgd(0.7), []
opt_state = optimizer.init(log_alpha)
for _ in range(25):
    value, gradient = validation_loss(log_alpha)
    visited.append((np.exp(log_alpha), value))
    change, opt_state = optimizer.update(gradient, opt_state)
    log_alpha += change

alphas = np.geomspace(1e-3, 1e2, 60)
_, ax = plt.subplots(layout="constrained")
ax.semilogx(
    alphas, jaxreg.evaluate(jaxreg.path(X[:60], y[:60], alphas=alphas), X[60:], y[60:])["loss"]
)
ax.plot(*np.transpose(visited), "o")
ax.set(
    xlabel="alpha",
    ylabel="validation loss",
    title=f"Descent ends at alpha = {np.exp(log_alpha):.2f}",
)
plt.savefig("tune_alpha.png")
