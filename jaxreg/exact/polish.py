"""The last digits of a small least-squares fit, in 50-digit decimal arithmetic.

Where raw coefficients are small differences of large numbers, as in most polynomial fits, float64
leaves them with a few digits although the predictions are right. One more refinement, with the
residual and the change back to raw units both exact, restores what the data hold.
"""

import decimal

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, epsilon
from jaxreg.model.features import Features
from jaxreg.rows.chunk import Block
from jaxreg.rows.design import Dense, terms
from jaxreg.rows.fold import Chunked
from jaxreg.rows.moments import Moments

MOST_ENTRIES = 2**13  # of the design; decimal arithmetic takes about a microsecond for each
ERROR_PER_ENTRY = 1e-14  # the more it costs, the more must be at stake


def is_possible(rows: Chunked) -> bool:
    return rows.dtype == np.float64 and not rows.collective and (rows.count or 0) <= MOST_ENTRIES


def is_worthwhile(moments: Moments, theta: Array, condition: Array) -> Array:
    """Whether the data are few and some raw coefficient may have lost several digits."""
    entries, features = moments.rows * theta.size, moments.features
    size = abs(theta[:-1]).max(axis=0, initial=0) + moments.target.scale * condition**0.5
    error = features.magnifying().convert(
        epsilon(theta) * (abs(theta) + size) * moments.free[:, None]
    )
    allowed = ERROR_PER_ENTRY * entries.clip(100) * abs(features.convert(theta))
    return (entries <= MOST_ENTRIES) & (error > allowed).any()


def raw_parameters(
    rows: Chunked, moments: Moments, ridge: Array, theta: Array, inverse: Array
) -> Array:
    """`inverse` is a factor B of (ZᵀZ + ridge/2)⁻¹ = BBᵀ."""
    layout = moments.features.layout
    table = rows.map(_raw_rows, Features.identity(layout._replace(degree=1), rows.dtype))
    with decimal.localcontext(prec=50):
        table, features, ridge, theta = jax.tree.map(
            np.frompyfunc(decimal.Decimal, 1, 1),
            (table[table[:, 0] > 0], moments.features, ridge[:, None], theta),
        )
        edges = np.cumsum([1, layout.numbers, layout.indicators])
        weight, numbers, indicators, y = np.split(table, edges, axis=1)
        Z = Dense(features.outer(np.hstack([features.monomials(numbers), indicators]))).matrix()
        gradient = Z.T @ (weight * (y - Z @ theta)) / weight.sum() - ridge * theta / 2
        change = inverse @ (inverse.T @ gradient.astype(float))
        return features.convert(theta + np.frompyfunc(decimal.Decimal, 1, 1)(change)).astype(float)


def _raw_rows(block: Block, features: Features) -> Array:
    return jnp.concatenate([block.weight[:, None], terms(block, features), block.y], axis=1)
