"""More terms than rows: work with the m × m matrix AAᵀ, and never with an n × n one.

A is the design, centred, with rows scaled by √w and columns in the penalty's units, so that the
answer of least norm lies in the span of its rows.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jaxreg import loop
from jaxreg.arrays import Array, compiled, dot, epsilon, namespace
from jaxreg.exact import linalg
from jaxreg.exact.qr import Basis
from jaxreg.rows.chunk import Block
from jaxreg.rows.design import design
from jaxreg.rows.fold import Rows
from jaxreg.rows.moments import Moments


class Table(NamedTuple):
    """The whole problem at once."""

    matrix: Array  # (m, n): A, before the last rounding of the mean is taken out
    root_weight: Array  # (m,): √(w / Σw)
    target: Array  # (m, k): √w·(y − offset)


class Spectrum(NamedTuple):
    """A = left·diag(values)·rightᵀ, with values of 0 where the rank ends."""

    left: Array
    values: Array
    right: Array
    drift: Array  # (n,): the mean of A's columns before centring


def gather(rows: Rows, moments: Moments) -> Table:
    stacked, n = rows.map(_scaled_rows, moments), len(moments.free) - 1
    return Table(stacked[:, :n], stacked[:, n], stacked[:, n + 1 :])


def _scaled_rows(block: Block, moments: Moments) -> Array:
    root_weight = jnp.sqrt(block.weight / moments.weight)[:, None]
    matrix = design(block, moments.features).matrix() * to_terms(moments).at[-1].set(1)
    return root_weight * jnp.concatenate([matrix, block.y - moments.offset], axis=1)


def to_terms(moments: Moments) -> Array:
    """What turns a coefficient of A into one of the standardised design."""
    return namespace(moments.unit).where(moments.free & (moments.unit > 0), 1 / moments.unit, 0)


@compiled
def eigen(kernel: Array, root_weight: Array, intercept: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues and vectors of AAᵀ, and which belong neither to no row nor to the mean."""
    mean = root_weight * intercept
    kernel -= jnp.outer(mean, dot(mean, kernel))
    kernel -= jnp.outer(dot(kernel, mean), mean)
    # Known null directions are moved to the far negative, so the others' values tell the condition.
    known = jnp.outer(mean, mean) + jnp.diag(root_weight == 0)
    far = jnp.trace(kernel) / len(mean) + jnp.finfo(mean.dtype).tiny
    values, vectors = linalg.eigh(kernel - far * known)
    return values, vectors, values > -far / 2


def spectrum(table: Table, moments: Moments) -> Spectrum:
    found, trusted = _by_kernel(table, moments)
    return loop.branch(~trusted & moments.valid, lambda _: by_svd(table, moments), found)


@compiled
def _by_kernel(table: Table, moments: Moments) -> tuple[Spectrum, Array]:
    values, vectors, real = eigen(
        dot(table.matrix, table.matrix.T), table.root_weight, moments.free[-1]
    )
    roots = jnp.sqrt(jnp.where(real, values, 1))
    right = dot((vectors * (real / roots)).T, table.matrix).T
    drift = dot(table.root_weight * moments.free[-1], table.matrix)
    noise = (moments.noise * to_terms(moments)).max() ** 2
    least = jnp.where(real, values, jnp.inf).min()
    trusted = least > epsilon(values) ** 0.25 * values[-1] + 1000 * noise
    return Spectrum(vectors, roots * real, right, drift), trusted


@compiled
def by_svd(table: Table, moments: Moments) -> Spectrum:
    drift = dot(table.root_weight * moments.free[-1], table.matrix)
    centred = table.matrix - jnp.outer(table.root_weight, drift)
    right, values, left = linalg.svd(centred.T, full_matrices=False)
    noise = jnp.linalg.norm((moments.noise * to_terms(moments))[:-1, None] * right, axis=0)
    kept = values > noise + 32 * epsilon(values) * values[0]
    return Spectrum(left.T, values * kept, right * kept, drift)


@compiled
def basis(found: Spectrum, moments: Moments, strength: Array) -> Basis:
    """As `qr.basis`, for a ridge of strength·unit². The last direction is the intercept."""
    kept = found.values > 0
    length = jnp.sqrt(jnp.where(kept, found.values**2 + strength, 1))
    columns = _with_intercept(found.right * (kept / length), found.drift, moments)
    dual = jnp.pad((found.right * (kept * length)).T, ((0, 0), (0, 1))) * moments.unit
    last = jnp.zeros_like(moments.unit).at[-1].set(moments.free[-1].astype(length.dtype))
    mean_row = jnp.pad(found.drift, (0, 1)) * moments.unit + last
    return Basis(
        jnp.concatenate([columns, last[:, None]], axis=1),
        jnp.concatenate([dual, mean_row[None]]),
        jnp.concatenate([kept, moments.free[-1:]]),
    )


@compiled
def least_squares(
    table: Table, found: Spectrum, moments: Moments, strengths: Array
) -> tuple[Array, Array]:
    """θ = Aᵀ(AAᵀ + strength/2)⁻¹y for each strength, and the number of directions kept."""
    kept = found.values > 0
    gain = found.values / jnp.where(kept, found.values**2 + strengths[:, None] / 2, 1)
    coef = dot(found.right, gain[:, :, None] * dot(found.left.T, table.target))
    return _with_intercept(coef, found.drift, moments), kept.sum(dtype=int) + moments.free[-1]


def _with_intercept(coef: Array, drift: Array, moments: Moments) -> Array:
    intercept = -dot(drift[None], coef)
    return jnp.concatenate([coef * to_terms(moments)[:-1, None], intercept], axis=-2)
