"""One body of code for two kinds of call.

Under a transformation every value is a tracer. Outside one, the heavy steps are compiled and
their small results come back as NumPy arrays, so the arithmetic between steps compiles nothing.
"""

import functools
from collections.abc import Callable
from dataclasses import field
from typing import Any, ParamSpec, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state

Array: TypeAlias = Any  # a NumPy array, a JAX array or a tracer
Tree: TypeAlias = Any  # a pytree of them

P = ParamSpec("P")
T = TypeVar("T")

with jax.core.eval_context():  # pyright: ignore[reportAttributeAccessIssue]
    _OUTSIDE = get_opaque_trace_state()


def tracing() -> bool:
    """Whether the caller is inside `jit`, `vmap`, `grad` or another transformation."""
    return get_opaque_trace_state() != _OUTSIDE


def is_tracer(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)  # pyright: ignore[reportAttributeAccessIssue]


def is_concrete(value: Any) -> bool:
    """Whether this is an array whose numbers can be read."""
    return hasattr(value, "__array__") and not is_tracer(value)


def namespace(*values: Array) -> Any:
    """`jax.numpy` if any of the values belongs to JAX, else `numpy`."""
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def compiled(function: Callable[P, T], **options: Any) -> Callable[P, T]:
    """`jax.jit`, with NumPy results outside a transformation."""
    jitted = jax.jit(function, **options)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        result = jitted(*args, **kwargs)
        return result if tracing() else jax.tree.map(_to_host, result)

    return call


def _to_host(array: jax.Array) -> Array:
    return (
        np.asarray(array) if isinstance(array.dtype, np.dtype) else array
    )  # keys have no NumPy form


def static(**options: Any) -> Any:
    """A field of a registered dataclass that is part of its structure, not a leaf."""
    return field(metadata={"static": True}, **options)


def dot(a: Array, b: Array) -> Array:
    """`a @ b` without the reduced precision that accelerators use by default."""
    return a @ b if namespace(a, b) is np else jnp.matmul(a, b, precision="highest")


def epsilon(array: Array) -> float:
    """The relative spacing of the array's floating-point numbers."""
    return float(np.finfo(array.dtype).eps)


def select(condition: Array, chosen: T, otherwise: T) -> T:
    """`where` over whole pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def stack(trees: list[T]) -> T:
    """Equal pytrees as one, with a new leading axis."""
    return jax.tree.map(lambda *leaves: namespace(*leaves).stack(leaves), *trees)


def pick(tree: T, index: Any) -> T:
    """Index the leading axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)
