"""Minimise x·Hx/2 − c·x + Σ strength·|x|, the heart of the lasso and the elastic net.

Coordinate descent finds which entries are zero. A linear solve on the others then gives their
values exactly, where coordinate descent alone would creep. If a sign changes, the solve is repeated
before the next sweep, which on correlated columns would only bring that entry back.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.arrays import Array, compiled, dot, epsilon
from jaxreg.exact import linalg


def violation(x: Array, gradient: Array, strength: Array) -> Array:
    """The subgradient of least size, which is 0 at the minimiser."""
    return jnp.where(x == 0, _shrink(gradient, strength), gradient + strength * jnp.sign(x))


def minimize(matrix: Array, linear: Array, strength: Array, start: Array) -> tuple[Array, Array]:
    """The minimiser, and whether it was reached."""
    size, diagonal, eps = len(start), jnp.diagonal(matrix), epsilon(start)

    def gradient(x: Array) -> Array:
        return dot(matrix, x) - linear

    def sweep(x: Array, wanted: Array) -> Array:
        def update(step: Array, x: Array) -> Array:
            j = step % size
            pull = linear[j] - (matrix[j] * x).sum() + diagonal[j] * x[j]
            return x.at[j].set(_shrink(pull, strength[j]) / diagonal[j])

        sweeps = min(1 + size**2 // 8192, 32)  # the dearer a solve, the more are worth sparing
        return lax.fori_loop(0, sweeps * size * wanted, update, x)

    def solve_with_signs(x: Array) -> tuple[Array, Array]:
        """A better x, and whether it is the best with these signs."""
        active, slope = (x != 0) | (strength == 0), gradient(x)
        reduced = jnp.where(active & active[:, None], matrix, 0)
        reduced += jnp.diag(jnp.where(active, 2 * size * eps * diagonal, 1))  # if it is singular
        pull = jnp.where(active, slope + strength * jnp.sign(x), 0)
        step = -linalg.solve_positive(reduced, pull)
        # Where signs would change, either stop at the first change or hold all those entries at 0.
        crosses = (strength > 0) & (jnp.sign(x + step) != jnp.sign(x))
        reach = jnp.where(crosses, -x / step, 1)
        stopped = jnp.where(crosses & (reach == reach.min()), 0, x + reach.min() * step)
        held = jnp.where(crosses, 0, x + step)

        def rise(to: Array) -> Array:
            smooth = (to - x) * (slope + dot(matrix, to - x) / 2)
            return (smooth + strength * (abs(to) - abs(x))).sum()

        best = jnp.where(rise(held) < rise(stopped), held, stopped)
        finite = jnp.isfinite(best).all()
        return jnp.where(finite, best, x), ~(crosses.any() & finite)

    def unfinished(x: Array) -> Array:
        rounding = 16 * eps * (abs(linear) + dot(abs(matrix), abs(x)))
        return (abs(violation(x, gradient(x), strength)) > rounding).any()

    x, *_ = lax.while_loop(
        lambda state: unfinished(state[0]) & (state[2] < 200 + 10 * size),
        lambda state: (*solve_with_signs(sweep(*state[:2])), state[2] + 1),
        (start, True, 0),
    )
    return x, ~unfinished(x)


@compiled
def least_squares(
    gram: Array, cross: Array, free: Array, ridges: Array, lassos: Array
) -> tuple[Array, Array]:
    """A path from the Gram matrix alone, each point starting from the last."""
    gram = jnp.where(free & free[:, None], gram, jnp.eye(len(free), dtype=gram.dtype))

    def point(theta: Array, penalty: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        matrix = gram + jnp.diag(penalty[0] / 2)
        solve = jax.vmap(minimize, (None, 1, None, 1), (1, 0))
        theta, reached = solve(matrix, cross * free[:, None], penalty[1] / 2, theta)
        return theta, (theta, reached.all())

    return lax.scan(point, jnp.zeros_like(cross), (ridges, lassos))[1]


def _shrink(value: Array, by: Array) -> Array:
    return value - jnp.clip(value, -by, by)
