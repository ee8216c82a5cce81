"""Choose a degree and an alpha by cross-validation."""

import matplotlib.pyplot as plt
import numpy as np

import jaxreg

rng = np.random.default_rng(0)
x = rng.uniform(-3, 3, 60)
y = np.sin(1.5 * x) + 0.3 * rng.normal(size=60)

results = {degree: jaxreg.cross_validate(x, y, degree=degree) for degree in (1, 3, 5, 15)}
for degree, cv in results.items():
    print(f"degree {degree:2}: held-out loss {cv.loss.min():.3f} at alpha {cv.alpha:.2g}")
degree = min(results, key=lambda degree: results[degree].loss.min())

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
jaxreg.plot.cross_validation(results[degree], ax=left).set_title(f"Degree {degree} is best")
jaxreg.plot.fit(results[degree].model, x, y, ax=right).set_xlabel("x")
plt.savefig("choose_degree.png")
