"""Least squares by the normal equation (ZᵀZ + ridge/2)·θ = Zᵀy, refined against the rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg import loop
from jaxreg.arrays import Array, compiled, epsilon, namespace
from jaxreg.exact import linalg
from jaxreg.model.features import Features
from jaxreg.rows.chunk import Block
from jaxreg.rows.design import design
from jaxreg.rows.fold import Rows
from jaxreg.rows.moments import Moments

PROBES = 4
MOST_REFINEMENTS = 8
SLOWEST_RATE = 0.01


class Estimate(NamedTuple):
    """One entry for each point of a path. `theta` is fitted to y − offset."""

    theta: Array  # (alphas, p, k)
    condition: Array  # about ‖H⁻¹‖ for H of unit diagonal; infinite if its rank is in doubt
    error: Array  # of theta, relative to its size


def estimate(moments: Moments, ridges: Array) -> Estimate:
    """Solve from the moments alone."""
    theta, condition = _solve(
        moments.gram, ridges, moments.free, moments.noise, moments.cross[None]
    )
    return Estimate(theta, condition, moments.error * condition)


def wanted_error(theta: Array) -> float:
    return max(1e-12, 16 * epsilon(theta))


def refine(rows: Rows, moments: Moments, ridges: Array, first: Estimate) -> Estimate:
    """Iterative refinement: each pass multiplies the error by that of the first solve."""
    xp = namespace(first.theta)

    def running(state: tuple[Estimate, Array, Array]) -> Array:
        current, rate, passes = state
        hopeful = (current.error > wanted_error(current.theta)) & (rate < SLOWEST_RATE)
        return hopeful.any() & (passes < MOST_REFINEMENTS)

    def step(state: tuple[Estimate, Array, Array]) -> tuple[Estimate, Array, Array]:
        (theta, condition, _), rate, passes = state
        residual = rows.sum(residual_products, moments.features, moments.offset, theta)
        residual = residual / moments.weight - ridges[:, :, None] / 2 * theta
        change, _ = _solve(moments.gram, ridges, moments.free, moments.noise, residual)
        size = abs(theta).max(axis=1) + moments.target.scale
        moved = (abs(change).max(axis=1) / xp.where(size > 0, size, 1)).max(axis=1)
        rate = xp.where(passes == 0, xp.maximum(rate, moved), rate)
        error = xp.where(rate < SLOWEST_RATE, moved * rate, xp.inf)
        return Estimate(theta + change, condition, error), rate, passes + 1

    return loop.repeat(step, (first, first.error, 0), running)[0]


def residual_products(block: Block, features: Features, offset: Array, thetas: Array) -> Array:
    """ZᵀW(y − offset − Zθ) for each θ."""
    Z = design(block, features)

    def of(theta: Array) -> Array:
        return Z.transposed_times(block.weigh(block.y - offset - Z.times(theta)))

    return jax.vmap(of)(thetas)


def probes(size: int, dtype: np.dtype) -> np.ndarray:
    """A few random right-hand sides, which measure ‖H⁻¹‖ at almost no cost."""
    return np.random.default_rng(0).standard_normal((size, PROBES)).astype(dtype)


@compiled
def _solve(
    gram: Array, ridges: Array, free: Array, noise: Array, right: Array
) -> tuple[Array, Array]:
    size = len(gram)

    def one(problem: tuple[Array, Array]) -> tuple[Array, Array]:
        ridge, right = problem
        scale = jnp.where(free, lax.rsqrt(jnp.diagonal(gram) + ridge / 2), 0)[:, None]
        matrix = jnp.where(jnp.eye(size, dtype=bool), 1, scale * gram * scale.T)
        solved = linalg.solve(matrix, jnp.hstack([scale * right, probes(size, gram.dtype)]))
        condition = jnp.sqrt((solved[:, -PROBES:] ** 2).sum() / PROBES)
        above_noise = 100 * condition * jnp.max(noise * scale[:, 0]) ** 2 < 1
        return scale * solved[:, :-PROBES], jnp.where(above_noise, condition, jnp.inf)

    problems = (ridges, jnp.broadcast_to(right, (len(ridges), *right.shape[1:])))
    if len(ridges) * size**2 <= 2**22 or len(ridges) == 1:
        return jax.vmap(one)(problems)
    return lax.map(one, problems)
