"""A bootstrap of 2,000 fits. Only 100 resamples are in memory at a time."""

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.datasets import load_diabetes

import jaxreg

data = load_diabetes(scaled=False)
X, y, m = data.data, data.target, len(data.target)


def refit(key):
    """A resample is a weight for each row: the number of times that it was drawn."""
    copies = jnp.bincount(jax.random.randint(key, m, 0, m), length=m)
    return jaxreg.fit(X, y, sample_weight=copies).coef


coefs = jax.lax.map(refit, jax.random.split(jax.random.key(0), 2000), batch_size=100)
formula = jaxreg.summary(jaxreg.fit(X, y), X, y, robust=True).stderr[1:]
print("standard errors: bootstrap, HC1")
for name, *errors in zip(data.feature_names, np.std(coefs, axis=0), formula, strict=True):
    print("{:4} {:8.3f} {:8.3f}".format(name, *errors))
