"""Building blocks for a hand-written loop: parameters and the textbook objectives."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, Float, PRNGKeyArray, Shaped

from jaxreg.arrays import Array, dot
from jaxreg.model.losses import RowFunction, binary_cross_entropy, squared_error


class Params(NamedTuple):
    """The parameters of a linear model, whose output is `X @ coef + intercept`.

    >>> jaxreg.Params(coef=np.array([2.0]), intercept=1.0).intercept
    1.0
    """

    coef: Array
    intercept: Array


def init_params(key: PRNGKeyArray, n: int) -> Params:
    """A random start for n features: normal, and of order one on standardised features.

    >>> jaxreg.init_params(jax.random.key(0), 3).coef.shape
    (3,)
    """
    draws = jax.random.normal(key, (n + 1,)) / (n + 1) ** 0.5
    return Params(draws[:-1], draws[-1])


def mse(
    params: Params, X: Shaped[ArrayLike, "m *n"], y: Shaped[ArrayLike, "m *k"]
) -> Float[jax.Array, ""]:
    """The mean squared error, Σ (xᵢ·θ + b − yᵢ)² / m.

    >>> float(jaxreg.mse(jaxreg.Params(np.array([2.0]), 1.0), [[0.0], [1.0]], [1.0, 5.0]))
    2.0
    """
    return _mean(squared_error, params, X, y)


def ridge_loss(
    params: Params, X: Shaped[ArrayLike, "m *n"], y: Shaped[ArrayLike, "m *k"], alpha: ArrayLike
) -> Float[jax.Array, ""]:
    """`mse` plus alpha·‖θ‖²/2. The intercept is not penalised.

    >>> float(jaxreg.ridge_loss(jaxreg.Params(np.array([2.0]), 1.0), [[1.0]], [3.0], alpha=0.5))
    1.0
    """
    return mse(params, X, y) + alpha * jnp.sum(jnp.asarray(params.coef) ** 2) / 2


def log_loss(
    params: Params, X: Shaped[ArrayLike, "m *n"], y: Shaped[ArrayLike, "m *k"]
) -> Float[jax.Array, ""]:
    """The mean of −y·log σ(z) − (1 − y)·log σ(−z), where z = x·θ + b and y is 0 or 1.

    >>> float(jaxreg.log_loss(jaxreg.Params(np.array([1.0]), 0.0), [[-1000.0]], [1]))
    1000.0
    """
    return _mean(binary_cross_entropy, params, X, y)


def _mean(loss: RowFunction, params: Params, X: Array, y: Array) -> jax.Array:
    X, y, coef = jnp.asarray(X), jnp.asarray(y), jnp.atleast_1d(jnp.asarray(params.coef))
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2 or X.shape[1] != len(coef):
        raise ValueError(f"X has shape {X.shape}, but coef is for {len(coef)} features")
    output = dot(X, coef) + params.intercept
    if y.shape[:1] != output.shape[:1] or y.size != output.size:
        raise ValueError(f"y has shape {y.shape}, but the model's output has {output.shape}")
    dtype = jnp.result_type(output, y, float)
    return loss(output.astype(dtype), y.reshape(output.shape).astype(dtype)).sum() / len(X)
