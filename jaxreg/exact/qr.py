"""For designs too ill-conditioned for the normal equation: the R of Z = QR, rank, least norm.

ZᵀZ holds half the digits of Z. But in the basis that it suggests, Z is nearly orthonormal, and a
second Gram matrix taken there recovers the rest. This is Cholesky QR applied twice, with
eigenvalues in place of Cholesky so that it survives deficient rank. Unlike Householder's method
it needs only sums over rows, so it runs on streams and shards as it is.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from jaxreg.arrays import Array, compiled, dot, epsilon
from jaxreg.exact import linalg
from jaxreg.model.features import Features
from jaxreg.rows.chunk import Block
from jaxreg.rows.design import Gram, design
from jaxreg.rows.fold import Rows
from jaxreg.rows.moments import Moments


class Factor(NamedTuple):
    root: Array  # (p, p): RᵀR = ZᵀWZ / Σw. It need not be triangular.
    target: Array  # (p, k): Qᵀ(y − offset)


class Basis(NamedTuple):
    """Directions B for θ = B·u, with Bᵀ(ZᵀZ + ridge)B = I, among which θ has least norm."""

    columns: Array  # (p, r); those not `kept` are 0
    dual: Array  # (r, p): u = dual·θ
    kept: Array  # (r,)


def factor(rows: Rows, moments: Moments) -> Factor:
    """One pass."""
    first = whiten(moments)
    return conclude(
        rows.sum(products, moments.features, moments.offset, first[0]), first[1], moments.weight
    )


@compiled
def whiten(moments: Moments) -> tuple[Array, Array]:
    """A basis in which Z is nearly orthonormal, and its inverse."""
    gram = jnp.where(moments.free & moments.free[:, None], moments.gram, 0)
    values, vectors = linalg.eigh(gram)
    roots = jnp.sqrt(jnp.maximum(values, 4 * moments.error * jnp.maximum(values[-1], 1)))
    return moments.free[:, None] * vectors / roots, (vectors * roots).T


def products(block: Block, features: Features, offset: Array, basis: Array) -> Gram:
    y = jnp.where(block.live[:, None], block.y - offset, 0)
    return design(block, features, basis).gram(block.weight, y)


@compiled
def conclude(total: Gram, first_root: Array, weight: Array) -> Factor:
    gram, cross = jnp.split(total.matrix() / weight, [len(first_root)], axis=1)
    values, vectors = linalg.eigh(gram)
    roots = jnp.sqrt(jnp.maximum(values, epsilon(gram)))
    return Factor(dot((vectors * roots).T, first_root), dot((vectors / roots).T, cross))


@compiled
def basis_of_gram(moments: Moments, ridge: Array) -> Basis:
    """As `basis`, with no pass, where the Gram matrix is well-conditioned."""
    free, identity = moments.free, jnp.eye(len(ridge), dtype=ridge.dtype)
    matrix = jnp.where(free & free[:, None], moments.gram + jnp.diag(ridge), identity)
    root = linalg.cholesky(matrix).T
    return Basis(linalg.triangular_solve(root, identity) * free, root * free, free)


def split(root: Array, noise: Array) -> tuple[Array, Array, Array]:
    """The directions that the data determine, those lost in its rounding, and which is which."""
    _, strengths, directions = linalg.svd(root / noise)
    directions, kept = directions.T / noise[:, None], strengths > 1
    null = jnp.where(kept, 0, directions)
    # A column with no part in any dependence shows a trace of rounding here, which a wide range
    # of units would magnify.
    null = jnp.where(abs(null).max(axis=1, keepdims=True) > 8, null, 0)
    return jnp.where(kept, directions / strengths, 0), null, kept


@compiled
def basis(root: Array, moments: Moments, ridge: Array) -> Basis:
    free, unit = moments.free, moments.unit
    seen, null, kept = split(root, moments.noise)
    # Take from each direction whatever multiple of the null ones shortens it most.
    metric = jnp.where(free, unit, jnp.where(unit.any(), unit.mean(), 1))[:, None]
    q, r = linalg.qr(jnp.concatenate([metric * null, jnp.diag(kept.astype(root.dtype))]))
    multiples = linalg.triangular_solve(r, dot(q[: len(root)].T, metric * seen), left_side=True)
    seen = free[:, None] * (seen - dot(null, multiples))

    stacked = jnp.concatenate([jnp.diag(jnp.sqrt(ridge)), root]) * free
    q, r = linalg.qr(jnp.concatenate([dot(stacked, seen), jnp.diag(~kept).astype(root.dtype)]))
    columns = linalg.triangular_solve(r, seen) * kept
    return Basis(columns, dot(q[: len(stacked)].T, stacked) * kept[:, None], kept)


@compiled
def least_squares(factor: Factor, moments: Moments, ridges: Array) -> tuple[Array, Array]:
    """For each ridge, θ fitted to y − offset, and the number of directions kept."""

    def one(ridge: Array) -> tuple[Array, Array]:
        columns, _, kept = basis(factor.root, moments, ridge / 2)
        return dot(columns, dot(dot(factor.root, columns).T, factor.target)), kept.sum(dtype=int)

    return lax.map(one, ridges)
