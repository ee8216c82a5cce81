"""A polynomial of high degree follows the noise, and a ridge penalty tames it."""

import matplotlib.pyplot as plt
import numpy as np

import jaxreg

rng = np.random.default_rng(1)
x = rng.uniform(-3, 3, 30)
y = x**2 / 2 + x + 2 + rng.normal(size=30)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for degree in (1, 2, 15):
    jaxreg.plot.fit(jaxreg.fit(x, y, degree=degree), x, y, ax=left)
left.legend(left.lines, ["degree 1", "degree 2", "degree 15"])

models = jaxreg.path(x, y, degree=15, alphas=[0, 0.01, 10])
for model in models:
    jaxreg.plot.fit(model, x, y, ax=right)
right.legend(right.lines, [f"alpha {alpha:g}" for alpha in models.alpha])
left.set(title="No penalty", xlabel="x", ylim=(-2, 12))
right.set(title="Degree 15 with ridge", xlabel="x")
plt.savefig("overfitting.png")
