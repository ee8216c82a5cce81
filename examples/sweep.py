"""Larger batches bear larger rates, up to a limit that no batch size passes."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import jaxreg

X, y = load_diabetes(return_X_y=True, scaled=False)
rates = [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
grid = jaxreg.sweep(X, y, batch_size=[1, 8, 64, None], learning_rate=rates, epochs=20)
print(grid)
jaxreg.plot.sweep(grid)
plt.savefig("sweep.png")
