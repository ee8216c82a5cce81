"""What the iterative solvers share: the problem, the test of a step, and the outcome."""

import enum
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg import loop
from jaxreg.arrays import Array, epsilon, namespace
from jaxreg.exact import separation
from jaxreg.model.losses import SQUARED_ERROR
from jaxreg.model.status import RUNNING, Status
from jaxreg.rows.fold import Rows
from jaxreg.rows.objective import Objective


@jax.tree_util.register_static
class Suspicion(enum.Enum):
    """What to do when the classes may be separated."""

    CHECK = enum.auto()
    GIVE_UP = enum.auto()  # which compiles less


class Problem(NamedTuple):
    """Minimise the objective + Σ ridge·θ²/2 + Σ lasso·|θ| over the free entries of θ."""

    objective: Objective
    ridge: Array  # (p,), of the terms even if the objective has a basis
    lasso: Array  # (p,), or None
    free: Array  # (r, k)
    scale: Array  # an ordinary size for an output
    curvature: Array  # an ordinary second derivative of the loss
    neutral: Array  # (r, k): a start at which the loss is finite
    tolerance: Array
    on_suspicion: Suspicion = Suspicion.CHECK


class Outcome(NamedTuple):
    theta: Array
    status: Array
    escape: Array  # the direction in which the loss falls forever, if `SEPARATED`


def improves(old: Array, new: Array, slopes: Array, size: Array) -> Array:
    """Whether a step lowered the objective from `old` to `new`.

    `slopes` is the rise by the trapezoid rule, which stays accurate for a short step (`size` is
    relative), when the two values no longer differ by more than their rounding.
    """
    eps, rise = epsilon(new), new - old
    unresolved = (abs(rise) <= 16 * eps * abs(new)) & jnp.isfinite(rise)
    short = (size < eps**0.2) & jnp.isfinite(rise)
    return (rise < 0) | ((short | unresolved) & (slopes <= 0))


def unless_running(status: Array) -> Array:
    """The status of a search that has used up its steps."""
    xp = namespace(status)
    return xp.where(status == RUNNING, xp.full_like(status, Status.NOT_CONVERGED), status)


def check_separation(
    rows: Rows, problem: Problem, outcome: Outcome, directions: Array, suspect: Array
) -> Outcome:
    """The outcome, changed to `SEPARATED` if that is suspected and proves true."""
    if problem.objective.loss is SQUARED_ERROR:
        return outcome
    xp = namespace(outcome.status)
    penalised = problem.ridge.any() | (problem.lasso is not None and problem.lasso.any())
    if problem.on_suspicion is Suspicion.GIVE_UP:
        status = xp.where(suspect & ~penalised, Status.NOT_CONVERGED, outcome.status)
        return outcome._replace(status=status.astype(outcome.status.dtype))

    def check(outcome: Outcome) -> Outcome:
        found, escape = separation.find(rows, problem.objective, outcome.theta, directions)
        status = xp.where(found, xp.full_like(outcome.status, Status.SEPARATED), outcome.status)
        return Outcome(outcome.theta, status, escape)

    return loop.branch(suspect & ~penalised, check, outcome)
