"""What a run of gradient descent is asked to do, and its objective over all the rows.

Every run is a stack of lanes that see the same rows in the same order; `train` has one lane.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from jaxreg.arrays import Array, Tree, dot, static
from jaxreg.model.features import Features
from jaxreg.rows.chunk import Block
from jaxreg.rows.moments import Moments
from jaxreg.rows.objective import Objective, derivatives


class Lanes(NamedTuple):
    """What differs from lane to lane."""

    alpha: Array
    rate: Array  # multiplies the schedule
    schedule: Array  # which of the task's


class Walker(NamedTuple):
    """Where each lane is."""

    theta: Array  # (lanes, p, k)
    opt_state: Tree
    # The mean loss over all the rows, and its gradient, when they were last taken.
    loss: Array
    gradient: Array


class Quadratic(NamedTuple):
    """The mean squared error from the moments alone, at a cost of n² and not m·n."""

    moments: Moments
    features: Features  # those that θ belongs to

    def __call__(self, theta: Array) -> Array:
        moments, layout = self.moments, self.features.layout
        own, standard = (Features(None, f.outer, layout) for f in (self.features, moments.features))
        theta = own.convert(theta, standard).at[-1].add(-moments.offset)
        spread = moments.target.scale**2 + (moments.target.shift - moments.offset) ** 2
        return (theta * (dot(moments.gram, theta) - 2 * moments.cross)).sum() + spread.sum()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Task:
    objective: Objective
    validation: Objective | None
    quadratic: Quadratic | None
    free: Array  # (p, 1): 0 where θ stays 0
    count: Array  # of training rows
    key: Array
    schedules: tuple[Partial, ...]
    steps: Array
    eval_every: Array
    patience: Array
    tol: Array
    baseline: Array  # a loss that is ordinary for these data, if the start's may not be
    batch_size: int | None = static()  # None for all the rows
    sampling: str = static()
    optimizer: Callable[[Array], Any] = static()

    @property
    def evaluations(self) -> int:
        return 1 - (-self.steps // self.eval_every)

    def rates(self, lanes: Lanes, steps: Array) -> Array:
        """`(steps, lanes)`"""
        table = jnp.stack([jax.vmap(schedule)(steps) for schedule in self.schedules], axis=1)
        table = table if len(self.schedules) == 1 else table[:, lanes.schedule]
        return lanes.rate * table.astype(lanes.rate.dtype)

    def penalty(self, theta: Array, alpha: Array) -> Array:
        """alpha·‖θ‖²/2, without the intercept."""
        return alpha * (self.free.at[-1].set(0) * theta**2).sum() / 2

    def penalise(
        self, theta: Array, alpha: Array, loss: Array, gradient: Array
    ) -> tuple[Array, Array]:
        """From the loss and its gradient, the objective and its gradient."""
        penalty, pull = jax.value_and_grad(self.penalty)(theta, alpha)
        return loss + penalty, gradient * self.free + pull


def training_loss(rows: Any, task: Task, thetas: Array) -> tuple[Array, Array]:
    """The mean loss of each lane, and its gradient."""
    if task.quadratic is None:
        return rows.sum(_losses_and_gradients, task.objective, thetas)
    return _from_moments(task.quadratic, thetas)


def _losses_and_gradients(block: Block, objective: Objective, thetas: Array) -> tuple[Array, Array]:
    return jax.vmap(derivatives, (None, None, 0))(block, objective, thetas)[:2]


@jax.jit
def _from_moments(quadratic: Quadratic, thetas: Array) -> tuple[Array, Array]:
    loss, gradient = jax.vmap(jax.value_and_grad(quadratic.__call__))(thetas)
    return jnp.maximum(loss, 0), gradient
