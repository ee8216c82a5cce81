"""The factorisations, made safe under `vmap`.

On a CPU, jaxlib hands a large batch of them to the thread pool and waits on one of its threads.
Two such calls at once can wait for each other forever. It keeps a batch below 200,000 operations
on the calling thread, so these run in slices of that size.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve

from jaxreg import loop
from jaxreg.arrays import Array

MOST_OPERATIONS = 200_000


def _safe(function: Callable[..., Any], cubes: int) -> Callable[..., Any]:
    """`cubes` times n³ is at least what jaxlib reckons that one call costs."""

    def call(*matrices: Array, **options: Any) -> Any:
        longest = max(max(matrix.shape) for matrix in matrices)
        lanes = MOST_OPERATIONS // (cubes * longest**3 + 1)
        return loop.in_slices(functools.partial(function, **options), lanes)(*matrices)

    return call


def _solve_positive(matrix: Array, right: Array) -> Array:
    return cho_solve((lax.linalg.cholesky(matrix, symmetrize_input=False), True), right)


solve = _safe(jnp.linalg.solve, 2)
solve_positive = _safe(_solve_positive, 2)
cholesky = _safe(functools.partial(lax.linalg.cholesky, symmetrize_input=False), 2)
triangular_solve = _safe(lax.linalg.triangular_solve, 2)
eigh = _safe(jnp.linalg.eigh, 32)
svd = _safe(jnp.linalg.svd, 32)
qr = _safe(jnp.linalg.qr, 8)
