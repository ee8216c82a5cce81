"""The sampling variance of an unpenalised fit, from the curvature of the loss at the answer."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, compiled, epsilon
from jaxreg.exact import normal, qr
from jaxreg.model.features import Features, Scaling
from jaxreg.rows import moments as first_pass
from jaxreg.rows.chunk import Block
from jaxreg.rows.design import Gram, design
from jaxreg.rows.fold import Rows
from jaxreg.rows.moments import Guess, Moments, Spec, Sums
from jaxreg.rows.objective import Derivatives, Objective, derivatives


class Curvature(NamedTuple):
    moments: Moments  # under the weights w·loss″, so that its Gram matrix is the Hessian
    total: Derivatives  # summed, and not averaged
    fractional_weights: bool


class Inverse(NamedTuple):
    factor: Array  # (p, r): the summed Hessian's inverse is factor·factorᵀ
    null: Array  # (p, r): directions along which the data say nothing
    rank: int  # with the intercept


def curvature(rows: Rows, spec: Spec, features: Features, theta: Array) -> Curvature:
    """One pass."""
    objective = Objective(spec.loss, features, np.ones((), rows.dtype))
    guess = Guess(features, Scaling.identity(1, rows.dtype))
    sums, total, fractional = rows.sum(_first_sums, objective, theta, guess)
    return Curvature(first_pass.conclude(sums, guess, spec), total, bool(fractional))


def invert(rows: Rows, spec: Spec, features: Features, theta: Array, moments: Moments) -> Inverse:
    """In `moments.features`. It takes a pass if the Hessian is ill-conditioned."""
    no_ridge = np.zeros_like(moments.unit)
    if normal.estimate(moments, no_ridge[None]).error[0] < epsilon(no_ridge) ** 0.7:
        basis = qr.basis_of_gram(moments, no_ridge)
        null = 0 * basis.columns
    else:
        whitened, root = qr.whiten(moments)
        objective = Objective(spec.loss, features, moments.weight)
        gram = rows.sum(_second_sums, objective, theta, moments.features, whitened)
        root = qr.conclude(gram, root, moments.weight).root
        basis, null = qr.basis(root, moments, no_ridge), _split(root, moments.noise)[1]
    factor = basis.columns / np.sqrt(moments.weight)
    return Inverse(factor, null * moments.free[:, None], int(basis.kept.sum()))


def sandwich(
    rows: Rows, spec: Spec, features: Features, theta: Array, to: Features, factor: Array
) -> Array:
    """Σ sᵢsᵢᵀ for each row's gradient s in the basis `factor`, which belongs to `to`. One pass."""
    objective = Objective(spec.loss, features, np.ones((), rows.dtype))
    return rows.sum(_scores_squared, objective, theta, to, factor).matrix()


def undetermined(moments: Moments, null: Array) -> np.ndarray:
    """Which raw parameters change along a null direction by more than the conversion rounds."""
    features = moments.features
    change, bound = features.convert(null), features.magnifying().convert(abs(null))
    return (abs(change) > epsilon(null) ** 0.4 * bound).any(axis=1) | ~moments.free


def _curved(block: Block, objective: Objective, theta: Array) -> Block:
    _, output, y = objective.view(block, theta)
    return block._replace(weight=block.weigh(objective.loss.bend(output, y)[:, 0]))


def _first_sums(
    block: Block, objective: Objective, theta: Array, guess: Guess
) -> tuple[Sums, Derivatives, Array]:
    sums = first_pass.sums(
        _curved(block, objective, theta), guess, loss=objective.loss, products="full"
    )
    sums = sums._replace(faults=sums.faults + (~(block.weight >= 0)).sum())
    return (
        sums,
        derivatives(block, objective, theta),
        (block.weight != jnp.round(block.weight)).sum(),
    )


def _second_sums(
    block: Block, objective: Objective, theta: Array, to: Features, basis: Array
) -> Gram:
    return qr.products(_curved(block, objective, theta), to, 0, basis)


def _scores_squared(
    block: Block, objective: Objective, theta: Array, to: Features, basis: Array
) -> Gram:
    _, output, y = objective.view(block, theta)
    return design(block, to, basis).gram(block.weigh(objective.loss.slope(output, y)[:, 0]) ** 2)


_split = compiled(qr.split)
