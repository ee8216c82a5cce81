"""The training loss keeps falling, but the validation loss turns. Stop at the turn."""

import matplotlib.pyplot as plt
import numpy as np

import jaxreg

rng = np.random.default_rng(0)
X = rng.normal(size=(160, 60))
y = X[:, :3].sum(axis=1) + 1.5 * rng.normal(size=160)

run = jaxreg.train(
    X, y, batch_size=None, learning_rate=0.02, init="zeros", validation=0.5, patience=100
)
ax = jaxreg.plot.history(run)
ax.set_title(
    f"Stopped after {run.steps} steps, and kept step {run.history.validation_loss.argmin()}"
)
plt.savefig("early_stopping.png")
