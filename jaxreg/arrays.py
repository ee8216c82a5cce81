"""One body of code for two kinds of call.

Under a transformation every value is a tracer. Outside one, the heavy steps are compiled and
their small results come back as NumPy arrays, so the arithmetic between steps compiles nothing.
"""

import functools
from collections.abc import Callable
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state

type Array = Any  # a NumPy array, a JAX array or a tracer
type Tree = Any  # a pytree of them


with jax.core.eval_context():  # pyright: ignore[reportAttributeAccessIssue]
    _OUTSIDE = get_opaque_trace_state()

_LAUNCHED_ON_CPU = jax.make_user_context(False)


def tracing() -> bool:
    """Whether the caller is inside `jit`, `vmap`, `grad` or another transformation."""
    return get_opaque_trace_state() != _OUTSIDE


def platform() -> str:
    """That of the device which computes: "cpu", "gpu" or "tpu"."""
    device = jax.config.jax_default_device  # a device, the name of a platform, or None
    return getattr(device, "platform", device) or jax.default_backend()


def launched_on_cpu() -> bool:
    """Whether this is traced for a CPU by `compiled`, and not within a user's transformation."""
    return _LAUNCHED_ON_CPU.value


def is_tracer(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)  # pyright: ignore[reportAttributeAccessIssue]


def is_concrete(value: Any) -> bool:
    """Whether this is an array whose numbers can be read."""
    return hasattr(value, "__array__") and not is_tracer(value)


def namespace(*values: Array) -> Any:
    """`jax.numpy` if any of the values belongs to JAX, else `numpy`."""
    for value in values:
        if type(value) is not np.ndarray and isinstance(value, jax.Array):
            return jnp
    return np


def compiled[**P, T](function: Callable[P, T], **options: Any) -> Callable[P, T]:
    """`jax.jit`, with NumPy results outside a transformation."""

    @functools.wraps(function)
    def launch(*args: P.args, **kwargs: P.kwargs) -> T:
        with _LAUNCHED_ON_CPU(platform() == "cpu"):
            return function(*args, **kwargs)

    inner = jax.jit(function, **options)
    outermost = jax.jit(launch, **options)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if tracing():
            return inner(*args, **kwargs)
        leaves, structure = jax.tree.flatten(outermost(*args, **kwargs))
        # Random keys have no NumPy form.
        return structure.unflatten(
            [np.asarray(a) if isinstance(a.dtype, np.dtype) else a for a in leaves]
        )

    return call


def static(**options: Any) -> Any:
    """A field of a registered dataclass that is part of its structure, not a leaf."""
    return field(metadata={"static": True}, **options)


def dot(a: Array, b: Array) -> Array:
    """`a @ b` without the reduced precision that accelerators use by default."""
    if namespace(a, b) is np:
        return a @ b
    # A CPU has only full precision, but asking for it turns off XLA's best kernels there.
    return jnp.matmul(a, b, precision=None if launched_on_cpu() else "highest")


def column_sums(*parts: Array) -> list[Array]:
    """Each part summed over its rows. One product compiles and runs faster than many reductions."""
    matrix = jnp.concatenate(
        [part.reshape(len(part), -1).astype(parts[0].dtype).T for part in parts]
    )
    edges = np.cumsum([part.size // len(part) for part in parts])
    sums = jnp.split(dot(matrix, jnp.ones(len(parts[0]), matrix.dtype)), edges[:-1])
    return [total.reshape(part.shape[1:]) for total, part in zip(sums, parts, strict=True)]


def epsilon(array: Array) -> float:
    """The relative spacing of the array's floating-point numbers."""
    return float(np.finfo(array.dtype).eps)


def select[T](condition: Array, chosen: T, otherwise: T) -> T:
    """`where` over whole pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def stack[T](trees: list[T]) -> T:
    """Equal pytrees as one, with a new leading axis."""
    return jax.tree.map(lambda *leaves: namespace(*leaves).stack(leaves), *trees)


def pick[T](tree: T, index: Any) -> T:
    """Index the leading axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)
