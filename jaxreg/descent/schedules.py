"""Learning rates as functions of the step count.

Each is one function in a `Partial`, with its numbers as leaves, so new numbers compile nothing.
"""

import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import ArrayLike

from jaxreg.arrays import Array, is_tracer


def inverse_time(t0: ArrayLike, t1: ArrayLike) -> Partial:
    """The optax schedule η(t) = t0 / (t + t1). `t0` and `t1` may be traced.

    >>> schedule = jaxreg.inverse_time(5, 50)
    >>> schedule(0), schedule(50)
    (0.1, 0.05)
    """
    if not is_tracer(t0) and not t0 >= 0:  # pyright: ignore[reportOperatorIssue]
        raise ValueError(f"t0 must not be negative, not {t0}")
    if not is_tracer(t1) and not t1 > 0:  # pyright: ignore[reportOperatorIssue]
        raise ValueError(f"t1 must be positive, not {t1}; the first rate is t0 / t1")
    return Partial(_inverse_time, t0 * 1.0, t1 * 1.0)


def _inverse_time(t0: Array, t1: Array, step: Array) -> Array:
    return t0 / (step + t1)


def constant() -> Partial:
    return Partial(jnp.ones_like)


def linear_decay(steps: float, calm: Array) -> Partial:
    """From 1 to 0. With `calm` below 1, it falls twice as fast until it meets `calm` times that."""
    return Partial(_linear_decay, float(steps), calm)


def _linear_decay(steps: Array, calm: Array, step: Array) -> Array:
    return jnp.maximum(1 - 2 * step / steps, calm * (1 - step / steps))
