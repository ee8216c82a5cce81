"""Checks on the arguments that are not data."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, is_tracer
from jaxreg.model import polynomial

MOST_TERMS = 100_000  # made by expanding; the columns that a user brings are not limited
MOST_DEGREE = 100
MOST_PARAMETERS = 2**25


def whole_number(name: str, value: Any, least: int) -> int:
    if is_tracer(value):
        raise ValueError(f"{name} sets a shape and cannot be traced; make it a static argument")
    is_whole = isinstance(value, int) or (
        not np.ndim(value) and np.asarray(value).dtype.kind in "iu"
    )
    if isinstance(value, bool) or not is_whole:
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def amount(name: str, value: Any, most: float = math.inf, *, ndim: int = 0) -> Array:
    """A finite number from 0 to `most`, or a list of them. A traced one is checked later."""
    traced = not isinstance(value, float) and any(map(is_tracer, jax.tree.leaves(value)))
    values = jnp.asarray(value) if traced else np.asarray(value)
    if values.dtype.kind not in "iufV" or values.ndim > ndim:
        wanted = "a list of numbers" if ndim else "one number"
        raise ValueError(f"{name} must be {wanted}, not {value!r}")
    if values.size == 0:
        raise ValueError(f"{name} is empty; give at least one value")
    if not traced and not (allowed := (values >= 0) & (values <= most) & (values < math.inf)).all():
        wanted = f"between 0 and {most:g}" if most < math.inf else "finite and not negative"
        raise ValueError(f"{name} must be {wanted}, not {values[~allowed].item(0)}")
    return values.reshape(-1) if ndim else values


def is_zero(value: Array) -> bool:
    """Whether the value is known to be 0, which a traced one never is."""
    return not is_tracer(value) and not np.any(value)


def key(value: Any) -> Array:
    """Two words for `descent.sampling`, the same in 32-bit and 64-bit mode."""
    if value is None:
        return np.zeros(2, np.uint32)
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        words = jax.random.key_data(value)
    else:
        words = value
    if getattr(words, "dtype", None) != np.uint32 or words.ndim != 1:
        raise ValueError(f"key must be one JAX key, such as jax.random.key(0), not {value!r}")
    return (words if is_tracer(words) else np.asarray(words))[-2:]


def check_size(numbers: int, degree: int, indicators: int, outputs: int) -> None:
    if degree > MOST_DEGREE:
        raise ValueError(f"degree={degree} is above the limit of {MOST_DEGREE}; lower the degree")
    monomials = polynomial.count(numbers, degree)
    if degree > 1 and monomials > MOST_TERMS:
        raise ValueError(
            f"degree={degree} expands {numbers} features into {monomials:,} terms, too many for "
            f"the limit of {MOST_TERMS:,}; lower the degree or use fewer features"
        )
    if indicators > MOST_TERMS:
        raise ValueError(
            f"the categorical columns have {indicators:,} levels, above the limit of "
            f"{MOST_TERMS:,}; merge rare levels or drop a column"
        )
    if (monomials + indicators + 1) * outputs > MOST_PARAMETERS:
        raise ValueError(
            f"{monomials + indicators:,} terms for {outputs:,} outputs are above the limit of "
            f"{MOST_PARAMETERS:,} parameters; use fewer features, targets or classes"
        )
