"""What an evaluation decides for each lane: go on, stop, or give up; and which model to keep."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, namespace, select
from jaxreg.descent.task import Task, Walker
from jaxreg.model.status import RUNNING, Status

FAR_ABOVE = 10  # times the first loss


class Verdict(NamedTuple):
    theta: Array  # the best on the validation data if there are any, else the last
    score: Array  # its loss there, else its training loss
    gradient_norm: Array
    steps: Array
    strikes: Array  # evaluations since the last improvement
    first_loss: Array
    status: Array


class Entry(NamedTuple):
    """One evaluation. A lane that has stopped has NaN, and step −1."""

    step: Array
    train_loss: Array
    validation_loss: Array
    learning_rate: Array
    theta: Array

    @classmethod
    def blank(cls, theta: Array, slots: int) -> Entry:
        """Room for `slots` evaluations of lanes like these."""
        xp, shape = namespace(theta), (slots, len(theta))
        gap = xp.full(shape, np.nan, theta.dtype)
        return cls(xp.full(shape, -1), gap, gap, gap, gap[:, :, None, None] + theta)


def init(theta: Array, step: Array) -> Verdict:
    unknown, zero = jnp.full(len(theta), jnp.inf, theta.dtype), jnp.full(len(theta), step)
    return Verdict(theta, unknown, unknown, zero, zero, unknown, jnp.full_like(zero, RUNNING))


def judge(
    task: Task, step: Array, old: Verdict, walker: Walker, alpha: Array, validation_loss: Array
) -> Verdict:
    """For one lane."""
    theta, loss = walker.theta * task.free, walker.loss
    norm = jnp.linalg.norm(task.penalise(theta, alpha, loss, walker.gradient)[1])
    score = loss if task.validation is None else validation_loss
    improved = (score < old.score) | (step == 0) | (task.validation is None)
    strikes = jnp.where(improved, 0, old.strikes + 1)
    first = jnp.where(step == 0, loss, old.first_loss)

    broken = ~jnp.isfinite(loss) | ~jnp.isfinite(theta).all()
    stops = broken | (step >= task.steps) | (strikes > task.patience) | (norm < task.tol)
    diverged = stops & (broken | (loss - first > FAR_ABOVE * jnp.fmax(abs(first), task.baseline)))
    status = jnp.select([diverged, stops], [Status.DIVERGED, Status.OK], RUNNING)
    kept = select(improved | diverged, (theta, score, norm), old[:3])
    new = Verdict(*kept, step, strikes, first, status)
    return jax.tree.map(
        lambda a, b: jnp.where(old.status == RUNNING, a, b).astype(b.dtype), new, old
    )
