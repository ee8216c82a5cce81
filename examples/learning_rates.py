"""A rate that is too small, right and too large; and a schedule that calms stochastic descent."""

import matplotlib.pyplot as plt
import numpy as np

import jaxreg

rng = np.random.default_rng(0)
x = rng.uniform(0, 2, 100)
y = 4 + 3 * x + rng.normal(size=100)

_, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
shared = {"standardize": False, "init": "zeros", "epochs": 10}

rates = {"too small": 0.01, "right": 0.1, "too large": 0.42}
grid = jaxreg.sweep(x, y, batch_size=None, learning_rate=list(rates.values()), **shared)
for ax, (verdict, rate), run in zip(axes.flat, rates.items(), grid.runs, strict=False):
    ax.scatter(x, y, s=10, color="0.4")
    for step, (coef, intercept) in enumerate(
        zip(run.history.coef, run.history.intercept, strict=True)
    ):
        ax.axline((0, intercept), slope=coef[0], color=plt.cm.Blues(0.25 + step / 14))
    ax.set(
        title=f"η = {rate} is {verdict}: ten steps, light to dark",
        xlabel="x",
        ylabel="y",
        ylim=(-6, 20),
    )

ax = axes[1, 1]
for name, rate in {"η = 0.1": 0.1, "η = 5 / (t + 50)": jaxreg.inverse_time(5, 50)}.items():
    history = jaxreg.train(x, y, batch_size=1, learning_rate=rate, eval_every=5, **shared).history
    ax.plot(history.step, history.train_loss, label=name)
ax.set(title="Stochastic descent", xlabel="step t", ylabel="loss", ylim=(0.8, 2.5))
ax.legend()
plt.savefig("learning_rates.png")
