"""The steps between two evaluations: on mini-batches, or on all the rows."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg import loop
from jaxreg.arrays import Array, Tree, compiled, tracing
from jaxreg.descent import sampling, update
from jaxreg.descent.task import Lanes, Task, Walker, training_loss
from jaxreg.model.losses import CUSTOM
from jaxreg.rows.chunk import Block
from jaxreg.rows.design import Design, design
from jaxreg.rows.spread import Resident, Spread

SLAB_ROWS = 1024
SLAB_ENTRIES = 2**15


class Slab(NamedTuple):
    """The rows of many batches. Gathered together, their trips to memory overlap."""

    Z: Design
    y: Array
    weight: Array  # over that of a full batch


def on_all_rows(
    rows: Any, task: Task, lanes: Lanes, walker: Walker, first: Array, last: Array
) -> Walker:
    """Batch descent. The loss and gradient that a step needs are those an evaluation reports."""

    def step(state: tuple[Array, Walker]) -> tuple[Array, Walker]:
        count, walker = state
        theta, opt_state = _follow(rows if tracing() else None, task, lanes, walker, count)
        return count + 1, Walker(theta, opt_state, *training_loss(rows, task, theta))

    return loop.repeat(step, (first, walker), lambda state: state[0] < last)[1]


@compiled
def _follow(
    rows: Resident | None, task: Task, lanes: Lanes, walker: Walker, count: Array
) -> tuple[Array, Tree]:
    def lane(walker: Walker, alpha: Array, rate: Array) -> tuple[Array, Tree]:
        def objective(theta: Array) -> Array:  # for a line search
            if rows is None and task.quadratic is None:
                raise ValueError("an optimizer with a line search needs a batch_size on a stream")
            here = lax.stop_gradient(theta)
            loss, gradient = training_loss(rows, task, here[None])
            value, gradient = task.penalise(here, alpha, loss[0], gradient[0])
            return value + (gradient * (theta - here)).sum()

        found = task.penalise(walker.theta, alpha, walker.loss, walker.gradient)
        return update.follow(*walker[:2], *found, objective, task.optimizer(rate))

    return jax.vmap(lane)(walker, lanes.alpha, task.rates(lanes, count[None])[0])


@compiled
def on_batches(
    rows: Resident,
    task: Task,
    lanes: Lanes,
    walker: Walker,
    first: Array,
    last: Array,
    origin: Array = 0,
) -> Walker:
    """Mini-batch descent from step `first` to `last`, in epochs that began at step `origin`."""
    size, count = task.batch_size or 0, rows.count
    per_epoch = (count + size - 1) // size
    width = min(task.free.size, 64) if rows.is_sparse else task.free.size
    batches = max(min(SLAB_ROWS, SLAB_ENTRIES // width, rows.capacity) // size, 1)

    def slab(state: tuple[Array, Tree]) -> tuple[Array, Tree]:
        step, carry = state
        done = lax.rem(step - origin, per_epoch)
        positions = done * size + jnp.arange(batches * size)
        present = positions < count
        key = sampling.fold_in(task.key, step - done)
        chosen = sampling.rows_at(jnp.where(present, positions, 0), count, key, task.sampling)
        gathered = _on_each_device(rows, functools.partial(_slab, task), rows.take(chosen, present))
        fullness = present.reshape(batches, size).mean(axis=1, dtype=lanes.alpha.dtype)
        rates = task.rates(lanes, step + jnp.arange(batches))

        def one(index: Array, carry: Tree) -> Tree:
            def lane(carry: Tree, alpha: Array, rate: Array) -> Tree:
                theta, opt_state = carry

                def objective(theta: Array) -> Array:
                    loss = functools.partial(_batch_loss, task, theta, index)
                    loss = _on_each_device(rows, loss, gathered).sum()
                    return loss + task.penalty(theta, alpha * _at(fullness, index))

                return update.step(theta, opt_state, objective, task.optimizer(rate))[:2]

            return jax.vmap(lane)(carry, lanes.alpha, _at(rates, index))

        taken = jnp.minimum(jnp.minimum(per_epoch - done, last - step), batches)
        return step + taken, lax.fori_loop(0, taken, one, carry)

    _, (theta, opt_state) = loop.repeat(slab, (first, walker[:2]), lambda state: state[0] < last)
    return walker._replace(theta=theta, opt_state=opt_state)


def _slab(task: Task, block: Block) -> Slab:
    full = task.objective.weight / task.count * task.batch_size
    Z = design(block, task.objective.features).masked(task.free[:, 0])
    return Slab(Z, block.y, block.weight / full)


def _batch_loss(task: Task, theta: Array, index: Array, slab: Slab) -> Array:
    def cut(values: Array) -> Array:
        size = task.batch_size or 0
        return lax.dynamic_slice_in_dim(values, index * size, size, allow_negative_indices=False)

    loss, weight, output = task.objective.loss, cut(slab.weight), slab.Z.rows(cut).times(theta)
    if loss.name == CUSTOM:  # it may not be defined at an ignored row
        output = jnp.where(weight[:, None] > 0, output, 0)
        return (weight * jnp.where(weight > 0, loss.per_row(output, cut(slab.y)), 0)).sum()
    return (weight * loss.per_row(output, cut(slab.y))).sum()


def _on_each_device(rows: Resident, function: Callable[[Tree], Tree], parts: Tree) -> Tree:
    return jax.vmap(function)(parts) if isinstance(rows, Spread) else function(parts)


def _at(values: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(values, index, keepdims=False, allow_negative_indices=False)
