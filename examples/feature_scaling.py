"""Features of unequal scale make a narrow valley, which descent crosses and then crawls along."""

import matplotlib.pyplot as plt
import numpy as np

import jaxreg

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2)) * [1, 5]
y = X @ [4, 1] + rng.normal(size=200)

_, axes = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
cases = {"as given": (X, 0.034), "scaled": (X / X.std(axis=0), 0.2)}
for ax, (name, (features, rate)) in zip(axes, cases.items(), strict=True):
    run = jaxreg.train(
        features, y, batch_size=None, learning_rate=rate, tol=0.1, standardize=False, init="zeros"
    )
    jaxreg.plot.paths(run, features, y, ax=ax).set(
        title=f"Features {name}: {run.steps} steps", aspect="equal"
    )
plt.savefig("feature_scaling.png")
