"""L-BFGS, for problems whose Hessian is too large to form.

It runs in coordinates u, θ = scale·P·u, where P undoes the correlation of the columns as far as
that is known. That alone saves most of the iterations.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax

from jaxreg import loop
from jaxreg.arrays import Array, Tree, compiled, dot, epsilon, select
from jaxreg.exact.search import Outcome, Problem, check_separation, improves, unless_running
from jaxreg.model.status import RUNNING, Status
from jaxreg.rows.fold import Rows
from jaxreg.rows.objective import Derivatives, total_derivatives

MOST_STEPS = 5000
MEMORY = 20  # steps
SPARSE_MEMORY = 6  # a pass over a large sparse matrix costs less than recalling many steps


class State(NamedTuple):
    position: Array  # u, measured from the start
    value: Array
    gradient: Array
    step: Array
    memory: Tree
    trial: Array  # θ at position + step
    count: Array
    status: Array


def minimize(
    rows: Rows,
    problem: Problem,
    start: Array,
    preconditioner: Array,
    tolerance: float,
    most_steps: int,
) -> Outcome:
    """`preconditioner` is P: a matrix, or its diagonal."""

    def step(state: State) -> State:
        found = total_derivatives(rows, problem.objective, state.trial)
        state = _advance(state, found, problem, start, preconditioner, tolerance)
        suspect = (state.count % 16 == 0) | (state.status != RUNNING)
        outcome = Outcome(state.trial, state.status, state.trial)
        checked = check_separation(rows, problem, outcome, state.trial[None][:0], suspect)
        return state._replace(status=checked.status)

    steps = SPARSE_MEMORY if rows.is_sparse and preconditioner.ndim == 1 else MEMORY
    first = _init(start, preconditioner, steps=steps)
    last = loop.repeat(step, first, lambda now: (now.status == RUNNING) & (now.count < most_steps))
    return Outcome(last.trial, unless_running(last.status), last.trial)


@functools.partial(compiled, static_argnames="steps")
def _init(start: Array, preconditioner: Array, steps: int) -> State:
    zero = jnp.zeros((preconditioner.shape[-1], start.shape[1]), start.dtype)
    memory = optax.scale_by_lbfgs(steps).init(zero)
    memory = memory._replace(weights_memory=memory.weights_memory.astype(zero.dtype))  # pyright: ignore
    infinity = jnp.full((), jnp.inf, start.dtype)
    return State(zero, infinity, zero, zero, memory, start, np.int32(0), np.int32(RUNNING))


@compiled
def _advance(
    state: State, found: Derivatives, problem: Problem, start: Array, by: Array, tolerance: Array
) -> State:
    def apply(matrix: Array, values: Array) -> Array:
        return matrix[:, None] * values if matrix.ndim == 1 else dot(matrix, values)

    pull, norm = problem.ridge[:, None] * state.trial, jnp.linalg.norm
    unit = problem.scale * problem.curvature  # of the gradient
    value = (found.value / problem.scale + (state.trial / problem.scale * pull).sum() / 2) / unit
    gradient = apply(by.T, jnp.where(problem.free, found.gradient + pull, 0)) / unit
    slopes = (state.step * (state.gradient + gradient)).sum() / 2
    better = improves(state.value, value, slopes, norm(state.step))

    position = state.position + state.step
    direction = optax.scale_by_lbfgs(len(state.memory.weights_memory))
    uphill, memory = direction.update(gradient, state.memory, position)
    uphill = jnp.where((uphill * gradient).sum() > 0, uphill, gradient)  # pyright: ignore
    moved = State(position, value, gradient, -uphill, memory, *state[-3:])
    state = select(better, moved, state._replace(step=state.step / 3))

    size, eps = norm(state.step), epsilon(value)
    allowed = jnp.maximum(tolerance, 32 * eps) + 8 * eps * norm(start) / problem.scale
    done = (size <= allowed) & (norm(state.gradient) <= jnp.where(better, 10, 100) * allowed)
    stuck = ~(size > eps**2)
    status = jnp.select(
        [done & jnp.isfinite(state.value), stuck], [Status.OK, Status.NOT_CONVERGED], RUNNING
    )
    trial = start + problem.scale * apply(by, state.position + state.step)
    return state._replace(trial=trial, count=state.count + 1, status=status.astype(jnp.int32))
