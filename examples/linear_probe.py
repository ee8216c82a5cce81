"""A linear probe: softmax on frozen features. Here they come from a random network."""

import jax
import jax.numpy as jnp
from sklearn.datasets import load_digits

import jaxreg

pixels, digits = load_digits(return_X_y=True)
weights = jax.random.normal(jax.random.key(0), (64, 256)) / 8
layers = {"pixels": jnp.asarray(pixels / 16), "hidden layer": jax.nn.relu(pixels / 16 @ weights)}

for name, embeddings in layers.items():
    # The features share one unit, so the penalty takes them as they are.
    probe = jaxreg.fit(
        embeddings[:1200], digits[:1200], loss="softmax", alpha=1e-4, standardize=False
    )
    print(
        f"{name}: held-out accuracy "
        f"{jaxreg.evaluate(probe, embeddings[1200:], digits[1200:])['accuracy']:.3f}"
    )
