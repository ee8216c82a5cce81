"""The lasso with too many terms for one Hessian: solve on the likeliest few, check, repeat."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg import loop
from jaxreg.arrays import Array, compiled, epsilon, namespace, tracing
from jaxreg.exact import lasso, newton
from jaxreg.exact.search import Outcome, Problem
from jaxreg.model.status import RUNNING, Status
from jaxreg.rows.fold import Rows
from jaxreg.rows.objective import Derivatives, total_derivatives

MOST_ROUNDS = 300
MOST_PARAMETERS = 2048
MOST_TRACED_PARAMETERS = 512


class State(NamedTuple):
    theta: Array
    found: Derivatives
    count: Array
    status: Array


def minimize(rows: Rows, problem: Problem, start: Array) -> Outcome:
    xp = namespace(start, problem.ridge)

    def step(state: State) -> State:
        few, terms = _narrow(problem, state.theta, state.found, size=_size(state.theta))
        outcome, _ = newton.minimize(rows, few, newton.Start(state.theta[terms]))
        theta = _widen(few.objective.fixed, terms, outcome.theta)
        found = total_derivatives(rows, problem.objective, theta)
        done = (outcome.status != Status.OK) | _is_optimal(problem, theta, found, terms)
        going = xp.where(state.count < MOST_ROUNDS, RUNNING, Status.NOT_CONVERGED)
        return State(
            theta, found, state.count + 1, xp.where(done, outcome.status, going).astype(np.int32)
        )

    first = State(
        start, total_derivatives(rows, problem.objective, start), np.int32(0), np.int32(RUNNING)
    )
    last = loop.repeat(step, first, lambda state: state.status == RUNNING)
    return Outcome(last.theta, last.status, xp.zeros_like(last.theta))


def _size(theta: Array) -> int:
    """Room for the terms in use and as many again, in powers of two so that few sizes compile."""
    n, k = len(theta) - 1, theta.shape[1]
    if tracing():
        return min(n, max(MOST_TRACED_PARAMETERS // k, 1))
    wanted = max(64, 1 << (3 * int(theta.any(axis=1).sum()) // 2).bit_length())
    return min(n, wanted, max(MOST_PARAMETERS // k, 1))


def _violation(problem: Problem, theta: Array, found: Derivatives) -> Array:
    gradient = jnp.where(problem.free, found.gradient + problem.ridge[:, None] * theta, 0)
    return abs(lasso.violation(theta, gradient, problem.lasso[:, None])).max(axis=1)


@functools.partial(compiled, static_argnames="size")
def _narrow(problem: Problem, theta: Array, found: Derivatives, size: int) -> tuple[Problem, Array]:
    violation, used = _violation(problem, theta, found)[:-1], theta[:-1].any(axis=1)
    all_fit = used.sum() <= 3 * size // 4
    _, chosen = lax.top_k(jnp.where(used & all_fit, jnp.inf, violation), size)
    terms = jnp.append(chosen, len(theta) - 1)
    few = problem._replace(
        objective=problem.objective._replace(terms=chosen, fixed=theta.at[terms].set(0)),
        ridge=problem.ridge[terms],
        lasso=problem.lasso[terms],
        free=problem.free[terms],
        neutral=problem.neutral[terms],
    )
    return few, terms


@compiled
def _widen(fixed: Array, terms: Array, values: Array) -> Array:
    return fixed.at[terms].set(values)


@compiled
def _is_optimal(problem: Problem, theta: Array, found: Derivatives, solved: Array) -> Array:
    rounding = epsilon(theta) ** 0.7 * problem.scale * problem.curvature
    return _violation(problem, theta, found).at[solved].set(0).max() <= rounding
