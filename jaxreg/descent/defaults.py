"""The start, the rate and the length of a run, where the user gives none."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from jaxreg import loop
from jaxreg.arrays import Array, compiled, namespace
from jaxreg.descent import sampling, update
from jaxreg.model.losses import CUSTOM, SQUARED_ERROR
from jaxreg.rows.chunk import Block, Largest
from jaxreg.rows.design import design
from jaxreg.rows.fold import Rows
from jaxreg.rows.moments import Moments
from jaxreg.rows.objective import Objective, mean_loss

FEWEST_EPOCHS = 30
FEWEST_STEPS = 3000
MOST_LENGTHENING = 128
MOST_ADDED_WORK = 2**34  # multiplications
UNEXPLAINED = 5e-4  # the share of the target's variance that a run may leave to the exact fit
POWER_STEPS = 6


class Neutral(NamedTuple):
    """The model that ignores the features, and an ordinary size for an output."""

    theta: Array
    scale: Array  # (k,)


class Stiffness(NamedTuple):
    largest: Array  # the largest eigenvalue of the Hessian
    worst_row: Array  # the same for the single stiffest row
    curvature: Array  # of the loss, on average

    def stable_rate(self, batch_size: int | None, alpha: Array = 0) -> Array:
        """1 / λmax alone would diverge on a batch that holds a rare level or an outlier."""
        total = self.largest + alpha + (self.worst_row / batch_size if batch_size else 0)
        return 1 / namespace(total).where(total > 0, total, 1)


def neutral(rows: Rows, objective: Objective, moments: Moments) -> Neutral:
    (mean, deviation), loss = moments.target, objective.loss
    xp = namespace(mean)
    theta = moments.free[-1] * (np.arange(len(moments.free)) == len(moments.free) - 1)[:, None]
    theta = theta * loss.link(mean)
    size = xp.hypot(deviation, mean - moments.offset)
    if loss.name == CUSTOM:  # most measure output − target, but not all
        closer = rows.sum(mean_loss, objective, theta) < rows.sum(mean_loss, objective, 0 * theta)
        return Neutral(theta * closer, xp.where(closer | ~moments.free[-1], size, 1))
    return Neutral(theta, size if loss is SQUARED_ERROR else xp.ones_like(size))


def random_start(key: Array, objective: Objective, moments: Moments, around: Neutral) -> Array:
    """Outputs that vary about as much as the target does, whatever the units of the features."""
    shape, own = around.theta.shape, objective.features.outer
    draws = sampling.uniform(sampling.fold_in(key, sampling.FOR_START), math.prod(shape))
    xp, (shift, scale) = namespace(moments.weight, draws), moments.features.outer
    size = xp.append(xp.hypot(shift - own.shift, scale) / own.scale, xp.ones(1, scale.dtype))
    spread = around.scale * moments.free[:, None] / size[:, None] / len(size) ** 0.5
    if objective.loss is not SQUARED_ERROR and not objective.loss.classifies:
        spread /= xp.sqrt(moments.rows.astype(scale.dtype))  # an outlier must not overflow an exp
    return around.theta + spread * draws.reshape(shape).astype(scale.dtype)


def stiffness(
    rows: Rows, objective: Objective, free: Array, count: Array, around: Neutral
) -> Stiffness:
    """By the power method. Half the true eigenvalue would still give a stable rate."""
    xp = namespace(objective.weight)
    start = free * (1.5 + sampling.uniform(np.zeros(2, np.uint32), len(free))[:, None])

    def step(direction: Array, _: Array) -> tuple[Array, Stiffness]:
        direction = direction / xp.maximum(xp.linalg.norm(direction), xp.finfo(free.dtype).tiny)
        product, worst, mean = rows.sum(_curvatures, objective, free, around, direction)
        return product, Stiffness(xp.linalg.norm(product), worst.value * count, mean)

    return jax.tree.map(lambda found: found[-1], loop.scan(step, start, np.arange(POWER_STEPS)))


def _curvatures(
    block: Block, objective: Objective, free: Array, around: Neutral, direction: Array
) -> tuple[Array, Largest, Array]:
    loss, level = objective.loss, jnp.broadcast_to(around.theta[-1], block.y.shape)
    if loss.curvature is None:  # a user's loss, taken at the scale of the outputs
        reach = jnp.where(around.scale > 0, around.scale, 1)
        low, middle, high = (loss.slope(level + side * reach, block.y) for side in (-1, 0, 1))
        bend = jnp.fmax(abs(high - low) / 2, abs(middle)) / reach
    else:
        bend = jnp.maximum(loss.curvature(block.y), loss.variance(loss.mean(level)))
    bend = block.weigh(bend.max(axis=1)) / objective.weight
    Z = design(block, objective.features).masked(free[:, 0])
    product = Z.transposed_times(bend[:, None] * Z.times(direction))
    return product, Largest((bend * Z.squared_norms()).max()), bend.sum()


def gain(optimizer: Any, found: Stiffness, around: Neutral) -> Array:
    """How many times further than plain descent the optimiser moves on an ordinary gradient."""
    return 1 if optimizer is optax.sgd else _gain(found.curvature, around.scale.max(), optimizer)


def _probe(curvature: Array, scale: Array, optimizer: Any) -> Array:
    scale = jnp.where(scale > 0, scale, 1)
    params, rate = scale.reshape(1, 1), 0.01 / curvature
    optimizer = optimizer(rate)

    def step(opt_state: Any, _: None) -> tuple[Any, Array]:
        moved, opt_state, _ = update.step(
            params, opt_state, lambda params: curvature * (params**2).sum() / 2, optimizer
        )
        return opt_state, abs(moved - params).sum()

    longest = lax.scan(step, optimizer.init(params), length=50)[1].max()
    return jnp.where(longest > 0, longest / (rate * curvature * scale), 1)


_gain = compiled(_probe, static_argnames="optimizer")


def fewest_epochs(steps_per_epoch: int) -> int:
    return max(FEWEST_EPOCHS, -(-FEWEST_STEPS // steps_per_epoch))


def lengthening(moments: Moments, reach: float, work: float) -> int:
    """How many times longer a run must be for its slowest directions that matter.

    `reach` is the sum of its rates times the curvature: along an eigenvector of the Gram matrix
    with eigenvalue λ, the excess loss shrinks by exp(−2·reach·λ).
    """
    values, vectors = np.linalg.eigh(np.asarray(moments.gram, np.float64))
    real = values > 1e3 * moments.error * values[-1]
    spread = np.hypot(moments.target.scale, moments.target.shift - moments.offset)
    cross = vectors[:, real].T @ (moments.cross / np.where(spread > 0, spread, 1))
    excess = (cross**2).mean(axis=1) / values[real] + values[real] / (3 * len(values))
    factor = 1
    while factor < MOST_LENGTHENING and (factor == 1 or 2 * factor * work <= MOST_ADDED_WORK):
        if excess @ np.exp(-2 * factor * reach * values[real]) < UNEXPLAINED:
            break
        factor *= 2
    return factor
