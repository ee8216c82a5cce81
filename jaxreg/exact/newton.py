"""Newton's method, damped when a step fails, and proximal when there is a lasso penalty.

The damping is ‖gradient‖ / radius. It bounds the step by the radius, needs no units, and fades
with the gradient, so convergence stays quadratic.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg import loop
from jaxreg.arrays import Array, compiled, dot, epsilon, namespace, select, tracing
from jaxreg.exact import lasso, linalg
from jaxreg.exact.search import Outcome, Problem, check_separation, improves, unless_running
from jaxreg.model.losses import CUSTOM
from jaxreg.model.status import RUNNING, Status
from jaxreg.rows.fold import Rows
from jaxreg.rows.host import HostRows
from jaxreg.rows.moments import Products
from jaxreg.rows.objective import Derivatives, Objective, total_derivatives

ALWAYS_SUITS = 256  # parameters
MOST_STEPS = 600
PLAIN_STEPS = 8  # an ordinary fit is done by then
QUALITY = {"none": 0, "narrow": 1, "full": 2}  # of the Hessian at the trial point
FEW_PRODUCTS = 2**20  # a Hessian that costs fewer is not worth sparing


class Point(NamedTuple):
    theta: Array
    value: Array  # with the penalty
    gradient: Array  # with the ridge penalty
    loss: Derivatives  # of the loss alone; its Hessian may be from an earlier point
    age: Array  # how far θ has moved since the Hessian was taken


class State(NamedTuple):
    point: Point
    step: Array  # to the next point to try
    rate: Array  # its length over that of the step before
    # The part of θ along which the loss is flattest, and whether it is very flat there.
    flattest: Array
    flat: Array
    radius: Array
    count: Array
    status: Array


class Start(NamedTuple):
    theta: Array
    hessian: Array | None = None  # of a problem nearby
    age: Array = np.inf
    known: Derivatives | None = None  # the loss at theta, where only the penalty has changed


def minimize(
    rows: Rows,
    problem: Problem,
    start: Start,
    may_narrow: bool = False,
    most_steps: int = MOST_STEPS,
) -> tuple[Outcome, Start]:
    """The outcome, and a start for another penalty."""
    borrowed, custom = start.hessian is not None, problem.objective.loss.name == CUSTOM

    def step(state: State) -> State:
        wanted = "full" if custom else _hessian_wanted(rows, state, borrowed, may_narrow)
        if start.known is not None and state.count == 0:
            found, wanted = start.known, "none"
        else:
            trial = state.point.theta + state.step
            found = total_derivatives(rows, _blurred(problem.objective, state), trial, wanted)
            hessian = _updated(state, found) if found.hessian is None else found.hessian.matrix()
            found = found._replace(hessian=hessian)
        state = _advance(state, found, problem, QUALITY[wanted])
        # Under separation the steps do not shrink, unless one overshot to where all is flat.
        suspect = (state.count > PLAIN_STEPS) | (state.status != RUNNING)
        suspect &= (state.rate > 0.25) | state.flat
        outcome = Outcome(state.point.theta, state.status, state.flattest)
        directions = namespace(state.step).stack([state.step, state.flattest])
        _, status, escape = check_separation(rows, problem, outcome, directions, suspect)
        return state._replace(status=status, flattest=escape)

    def running(state: State) -> Array:
        return (state.status == RUNNING) & (state.count < most_steps)

    point, last, _, escape, *_, status = loop.repeat(step, _init(problem, start), running)
    xp = namespace(status)
    theta = xp.where(status == Status.OK, point.theta + last, point.theta)
    following = Start(point.theta, point.loss.hessian, point.age, point.loss)
    return Outcome(theta, unless_running(status), escape), following


def _updated(state: State, found: Derivatives) -> Array:
    """The old Hessian, made to agree with the change in the gradient by the BFGS formula."""
    hessian: Array = state.point.loss.hessian
    step, change = state.step.ravel(), (found.gradient - state.point.loss.gradient).ravel()
    expected = hessian @ step
    agreement = (change @ step) / (expected @ step)
    if state.count == 0 or not 0.5 < agreement < 2 or abs(step).max() < epsilon(step) ** 0.6:
        return hessian
    correction = np.outer(change, change / agreement) - np.outer(expected, expected)
    return hessian + correction / (expected @ step)


def pilot(rows: Rows, problem: Problem, start: Start, may_narrow: bool) -> Start:
    """A rough fit to a small share of the rows, which spares the first few passes over all."""
    few = rows.pilot(start.theta.size) if isinstance(rows, HostRows) else None
    if few is None:
        return start
    count, weight = len(few), few.weights().sum()
    # A slight ridge keeps the fit finite where the sample misses a rare column.
    prior = problem.curvature / count * (np.arange(len(problem.ridge)) < len(problem.ridge) - 1)
    rough = problem._replace(
        objective=problem.objective._replace(weight=np.asarray(weight, rows.dtype)),
        ridge=(problem.ridge + prior).astype(rows.dtype),
        tolerance=0.3 * count**-0.5,
    )
    outcome, near = minimize(few, rough, start, may_narrow, 12)
    if outcome.status != Status.OK:
        return start
    assert near.hessian is not None
    diagonal = np.diagonal(near.hessian)
    missed = np.maximum(diagonal.mean() / 4 - diagonal, 0)
    return Start(outcome.theta, near.hessian + np.diag(missed))


def _init(problem: Problem, start: Start) -> State:
    """The first trial is the start. If the loss is not finite there, the second is `neutral`."""
    xp, size, dtype = namespace(problem.neutral, start.theta), start.theta.size, start.theta.dtype
    zero, infinity = xp.zeros((), dtype), xp.full((), xp.inf, dtype)
    hessian = xp.zeros((size, size), dtype) if start.hessian is None else start.hessian
    age = xp.asarray(start.age, dtype)
    flat = xp.zeros_like(start.theta)
    point = Point(problem.neutral, infinity, flat, Derivatives(zero, flat, zero, hessian), age)
    count, status = xp.zeros((), np.int32), xp.full((), RUNNING, np.int32)
    step, is_flat = start.theta - problem.neutral, xp.zeros((), bool)
    return State(point, step, zero, start.theta, is_flat, infinity, count, status)


def _blurred(objective: Objective, state: State) -> Objective:
    """Once a step has failed, take a user's loss at the scale of the steps.

    Huber's loss on large targets bends at only a handful of rows, which says little about where
    a step will land; its average bend within a step's reach says much more.
    """
    if objective.loss.name != CUSTOM:
        return objective
    xp = namespace(state.step)
    return objective._replace(blur=xp.linalg.norm(state.step) * xp.isfinite(state.radius))


def _hessian_wanted(rows: Rows, state: State, borrowed: bool, may_narrow: bool) -> Products:
    """Near the answer an old Hessian serves, and only the gradient need be exact."""
    if tracing() or rows.count * state.step.size**2 < FEW_PRODUCTS:
        return "full"
    if state.flat:
        return "full"
    if state.count == 0 and borrowed:
        return "none"
    length = np.linalg.norm(state.step)
    if state.point.age + length < 0.05 and (state.rate < 0.1 or state.count == 1):
        return "none"
    # A new Hessian costs this many passes, and leaves about three more to make.
    cost = 1 + state.step.size / 30
    converging = length * state.rate ** (cost + 3) < 1e-9 or (state.count == 1 and cost > 4)
    if converging and state.count > 0 and length < 2 and np.isinf(state.radius):
        return "none"
    untroubled = state.count <= PLAIN_STEPS and np.isinf(state.radius)
    return "narrow" if may_narrow and untroubled else "full"


@compiled
def _advance(state: State, found: Derivatives, problem: Problem, quality: Array) -> State:
    """Keep the trial point if it is better, and plan the next step."""
    old, theta, norm = state.point, state.point.theta + state.step, jnp.linalg.norm
    ridge, strength = _ridge_matrix(problem), _strength(problem)
    pull, length, started = dot(ridge, theta), norm(state.step), jnp.isfinite(old.value)
    trial = Point(
        theta,
        value=found.value + (theta * pull / 2 + strength * abs(theta)).sum(),
        gradient=jnp.where(problem.free, found.gradient + pull, 0),
        loss=found,
        age=jnp.where(quality > 0, 0, old.age + started * length),
    )
    slopes = state.step * (old.gradient + trial.gradient) / 2
    slopes += strength * (abs(theta) - abs(old.theta))
    better = improves(old.value, trial.value, slopes.sum(), length / problem.scale)
    better &= jnp.isfinite(trial.gradient).all()
    point = select(better, trial, old)
    shrunk = jnp.fmin(jnp.fmin(length, state.radius), 16 * (problem.scale + norm(old.theta))) / 4
    radius = jnp.where(better, 3 * state.radius, jnp.where(started, shrunk, state.radius))

    residual = lasso.violation(point.theta, point.gradient, strength)
    step, magnified = _newton_step(point, problem, ridge, norm(residual) / radius)
    largest = abs(magnified).max()
    flat = ~(largest * problem.curvature <= 1e4 * abs(point.theta).max())
    flattest = jnp.nan_to_num(magnified / largest)
    flattest *= (flattest * point.theta).sum() / jnp.maximum((flattest**2).sum(), 1)
    step = jnp.where(jnp.isfinite(point.value), step, 0)
    size, eps = norm(step), epsilon(theta)
    rate = jnp.where(started & better & (length > 0), size / length, 1)

    # Done when what the next step will leave is negligible, or is only rounding.
    allowed = jnp.maximum(problem.tolerance, 8 * eps) * problem.scale + 8 * eps * norm(point.theta)
    gain = abs((step * residual).sum())
    stalled = (quality > 0) & started & (rate > 0.5)
    at_stake = abs(point.value)
    if problem.objective.loss.name == CUSTOM:  # an outlier may add a vast constant to its value
        reach = problem.scale + norm(point.theta)
        at_stake = jnp.minimum(at_stake, reach * jnp.sqrt(point.loss.slope_squared))
    stalled &= (size < eps**0.5 * problem.scale) | (gain < eps**1.25 * at_stake)
    done = better & (size < radius / 2) & ((size * jnp.minimum(3 * rate, 1) <= allowed) | stalled)
    if problem.objective.loss.name == CUSTOM:  # its minimum may be a whole region
        level = better & (norm(residual) <= 64 * eps * jnp.sqrt(point.loss.slope_squared)) & ~done
        step, done = jnp.where(level, 0, step), done | level
    done &= jnp.isfinite(allowed) & (~flat | (quality == QUALITY["full"]))
    stuck = (radius < eps * problem.scale) | (~jnp.isfinite(point.value) & (state.count > 0))
    status = jnp.select([done, stuck], [Status.OK, Status.NOT_CONVERGED], RUNNING)
    return State(
        point, step, rate, flattest, flat, radius, state.count + 1, status.astype(jnp.int32)
    )


def _newton_step(
    point: Point, problem: Problem, ridge: Array, damping: Array
) -> tuple[Array, Array]:
    """The step, and H⁻¹θ, which magnifies the directions of least curvature."""
    (r, k), free, dtype = point.theta.shape, problem.free.ravel(), point.theta.dtype
    matrix = point.loss.hessian + jnp.kron(ridge, jnp.eye(k, dtype=dtype))
    # Adding one number to every class changes nothing, so curvature there is ours to choose.
    idle = problem.free & (_strength(problem) == 0)
    if problem.objective.loss.has_idle_level:
        level = jnp.diag(idle.any(axis=1)).astype(dtype)
        matrix += jnp.kron(level, jnp.full((k, k), problem.curvature / k))
    diagonal = jnp.diagonal(matrix) * (1 + 8 * epsilon(matrix)) + damping
    diagonal = jnp.where(free, diagonal + jnp.finfo(dtype).tiny ** 0.5, 1)
    matrix = jnp.where(jnp.eye(r * k, dtype=bool), diagonal, matrix * (free & free[:, None]))
    gradient, theta = point.gradient.ravel(), point.theta.ravel()
    if problem.lasso is None:
        right = jnp.stack([-gradient, theta * free], axis=1)
        step, magnified = linalg.solve_positive(matrix, right).T
    else:
        strength = jnp.repeat(problem.lasso, k)
        target, _ = lasso.minimize(matrix, dot(matrix, theta) - gradient, strength, theta)
        step, magnified = target - theta, 0 * theta
    step = step.reshape(r, k)
    if problem.objective.loss.has_idle_level:
        classes = jnp.maximum(idle.sum(axis=1, keepdims=True), 1).astype(dtype)
        step -= idle * step.sum(axis=1, keepdims=True) / classes
    return step, magnified.reshape(r, k)


def _ridge_matrix(problem: Problem) -> Array:
    basis = problem.objective.basis
    return jnp.diag(problem.ridge) if basis is None else dot(basis.T * problem.ridge, basis)


def _strength(problem: Problem) -> Array:
    if problem.lasso is None:
        return jnp.zeros_like(problem.neutral[:, :1])
    return problem.lasso[:, None]
