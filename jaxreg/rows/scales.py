"""The natural sizes of a problem: its outputs at the outset, and the curvature of its loss."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg import loop
from jaxreg.arrays import Array, namespace, pick
from jaxreg.model.losses import CUSTOM, SQUARED_ERROR
from jaxreg.rows.chunk import Block, Largest
from jaxreg.rows.design import design
from jaxreg.rows.fold import Rows
from jaxreg.rows.moments import Moments
from jaxreg.rows.objective import Objective, mean_loss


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


def stiffness(
    rows: Rows, objective: Objective, free: Array, count: Array, around: Neutral, steps: int = 6
) -> Stiffness:
    """By the power method. Half the true eigenvalue would still give a stable rate."""
    xp = namespace(objective.weight)
    start = free * np.random.default_rng(0).normal(1, 1, free.shape).astype(free.dtype)

    def step(direction: Array, _: Array) -> tuple[Array, Stiffness]:
        direction = direction / xp.maximum(xp.linalg.norm(direction), xp.finfo(free.dtype).tiny)
        product, worst, mean = rows.sum(_curvatures, objective, free, around, direction)
        return product, Stiffness(xp.linalg.norm(product), worst.value * count, mean)

    return pick(loop.scan(step, start, np.arange(steps)), -1)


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
