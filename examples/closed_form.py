"""The least-squares line, straight from the normal equation."""

import matplotlib.pyplot as plt
import numpy as np

import jaxreg

rng = np.random.default_rng(0)
x = rng.uniform(0, 2, 100)
y = 4 + 3 * x + rng.normal(size=100)

coef, intercept = jaxreg.normal_equation(x, y)
ax = jaxreg.plot.fit(jaxreg.fit(x, y), x, y)
ax.set(xlabel="x", title=f"y = {intercept:.2f} + {coef[0]:.2f}·x")
plt.savefig("closed_form.png")
