"""Leave-one-out for ridge with no refit: a row's held-out residual is r / (1 − h).

Its leverage is h = w·z(ZᵀWZ + ridge)⁻¹zᵀ. One basis makes that matrix diagonal at every alpha.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, compiled, dot, epsilon
from jaxreg.exact import frames, linalg, qr
from jaxreg.model.features import Features
from jaxreg.rows.chunk import Block
from jaxreg.rows.design import design
from jaxreg.rows.fold import Chunked
from jaxreg.rows.moments import Moments, Spec
from jaxreg.rows.penalty import Penalty


class Smoother(NamedTuple):
    features: Features
    offset: Array
    weight: Array
    basis: Array  # (p, r)
    gains: Array  # (r, alphas): the diagonal of the inverse
    target: Array  # (r, k): ZᵀW(y − offset) / Σw in the basis


def smoother(rows: Chunked, moments: Moments, spec: Spec, penalty: Penalty) -> Smoother:
    weakest = penalty._replace(alpha=penalty.alpha.min())
    if moments.gram is None:
        frame = frames.for_wide(rows, moments, spec)
    else:
        frame = frames.for_tall(rows, moments, spec, penalty, narrow=False)
    assert frame is not None
    found = frame.basis(weakest) or qr.basis_of_gram(moments, weakest.ridge(moments.unit) / 2)
    basis, stiffness = _diagonalise(found.columns, moments.unit)
    gains = 1 / (1 + np.outer(stiffness, penalty.alpha - weakest.alpha) / 2)
    target = rows.sum(_project, moments.features, moments.offset, basis) / moments.weight
    return Smoother(moments.features, moments.offset, moments.weight, basis, gains, target)


@compiled
def _diagonalise(basis: Array, unit: Array) -> tuple[Array, Array]:
    _, values, directions = linalg.svd(unit[:, None] * basis, full_matrices=False)
    return dot(basis, directions.T), values**2


def _project(block: Block, features: Features, offset: Array, basis: Array) -> Array:
    return design(block, features, basis).transposed_times(block.weigh(block.y - offset))


def losses(block: Block, smoother: Smoother) -> Array:
    """`(rows, 1 + alphas)`: the weight, then the held-out loss."""
    errors = ((outputs(block, smoother) - block.y[:, :, None]) ** 2).sum(axis=1)
    return jnp.concatenate(
        [block.weight[:, None], jnp.where(jnp.isnan(errors), jnp.inf, errors)], 1
    )


def outputs(block: Block, smoother: Smoother) -> Array:
    """`(rows, k, alphas)`; NaN for a row that alone determines its fit."""
    U, gains = design(block.all_live(), smoother.features, smoother.basis).matrix(), smoother.gains
    fitted = dot(U, (smoother.target[:, :, None] * gains[:, None, :]).reshape(len(gains), -1))
    fitted = fitted.reshape(len(U), -1, gains.shape[1]) + smoother.offset[:, None]
    leverage = (block.weight[:, None] / smoother.weight * dot(U**2, gains))[:, None, :]
    rest = jnp.where(1 - leverage > epsilon(U) ** 0.75, 1 - leverage, jnp.nan)
    return fitted - leverage * (block.y[:, :, None] - fitted) / rest
