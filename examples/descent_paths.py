"""Batch, stochastic and mini-batch descent take different paths to the same place."""

import matplotlib.pyplot as plt
import numpy as np

import jaxreg

rng = np.random.default_rng(0)
x = rng.uniform(0, 2, 100)
y = 4 + 3 * x + rng.normal(size=100)

shared = {"standardize": False, "init": "zeros", "eval_every": 1}
schedule = jaxreg.inverse_time(5, 50)
runs = {
    "stochastic": jaxreg.train(x, y, batch_size=1, learning_rate=schedule, epochs=10, **shared),
    "mini-batch": jaxreg.train(x, y, batch_size=10, learning_rate=0.1, epochs=20, **shared),
    "batch": jaxreg.train(x, y, batch_size=None, learning_rate=0.1, epochs=300, **shared),
}
jaxreg.plot.paths(runs, x, y).set(ylabel="slope", xlim=(-0.2, 5), ylim=(-0.2, 5))
plt.savefig("descent_paths.png")
