"""Any loss: choose a start and an iterative solver, and follow the path of alphas."""

import numpy as np

from jaxreg import loop
from jaxreg.arrays import Array, dot, epsilon, namespace, tracing
from jaxreg.exact import lbfgs, newton, qr, working_set
from jaxreg.exact.frames import Frame
from jaxreg.exact.search import Outcome, Problem, Suspicion
from jaxreg.exact.solution import Solution
from jaxreg.model.losses import CUSTOM, LOG_LOSS
from jaxreg.model.status import Status
from jaxreg.rows.chunk import Block
from jaxreg.rows.fold import Rows
from jaxreg.rows.moments import Moments, Spec
from jaxreg.rows.objective import Objective, mean_loss
from jaxreg.rows.penalty import Penalty

# Numbers of parameters.
MOST_FOR_NEWTON = 4096
MOST_FOR_TRACED_NEWTON = 1024
MOST_FOR_PLAIN_LASSO = 512


def solve(
    rows: Rows, moments: Moments, spec: Spec, penalty: Penalty, start: Array | None, frame: Frame
) -> Solution:
    """Each alpha starts from the answer for the one before, and the first from `start`."""
    xp, k = namespace(moments.weight, penalty.alpha), len(moments.offset)

    def follow(target: Array | None) -> tuple[Outcome, Array]:
        problem = _problem(rows, moments, spec, target)
        problem = problem._replace(on_suspicion=Suspicion.GIVE_UP) if frame.hasty else problem
        first = _start(rows, problem, moments, frame, start, len(penalty.alpha) > 1)

        def point(near: newton.Start, alpha: Array) -> tuple[newton.Start, tuple[Outcome, Array]]:
            return _point(rows, moments, spec, problem, frame, near, penalty._replace(alpha=alpha))

        return loop.scan(point, newton.Start(first), penalty.alpha)

    if k == 1 or spec.loss.coupled:
        (theta, status, escape), kept = follow(None)
    else:  # independent targets, each with its own scale and its own steps
        (theta, status, escape), kept = loop.each(follow, np.arange(k))
        theta, escape = (xp.moveaxis(values[..., 0], 0, -1) for values in (theta, escape))
        status, kept = status.max(axis=0), kept[0]
    rank = xp.where(kept < 0, -1, kept - moments.free[-1])
    return Solution(moments.features, theta, status, rank, escape)


def _problem(rows: Rows, moments: Moments, spec: Spec, target: Array | None) -> Problem:
    """Without its penalty."""
    xp, loss = namespace(moments.weight, target), spec.loss
    mean, deviation = (_columns(values, target) for values in moments.target)
    free = moments.free[:, None] & xp.ones(len(mean), bool)
    if loss.has_idle_level:
        free &= (mean > 0) | ~moments.free[-1]
    level = xp.zeros_like(mean) if loss.name == CUSTOM else loss.link(mean) * moments.free[-1]
    neutral = xp.concatenate([xp.zeros((len(free) - 1, len(mean)), mean.dtype), level[None]])
    scale = deviation.max() if loss.margin is None else xp.ones((), mean.dtype)
    if loss.name == CUSTOM:  # it may ignore an outlier, so its tolerance must too
        scale = xp.minimum(scale, 4 * _usual_distance(rows.sample(), target))
    scale = xp.where(scale > 0, scale, xp.where(mean.any(), abs(mean).max(), 1))
    return Problem(
        Objective(loss, moments.features, moments.weight, target=target),
        ridge=0 * moments.unit,
        lasso=None,
        free=free,
        scale=scale,
        curvature=moments.curvature(loss),
        neutral=neutral,
        tolerance=spec.tolerance,
    )


def _usual_distance(sample: Block, target: Array | None) -> Array:
    """The lower quartile of the distances between targets that differ; infinite if none do."""
    xp, y = namespace(sample.y, target), _columns(sample.y, target)
    distance = abs(y[:, None] - y).max(axis=2)
    counts = sample.live[:, None] & sample.live & (distance > 0)
    return xp.sort(xp.where(counts, distance, xp.inf).ravel())[counts.sum() // 4]


def _start(
    rows: Rows, problem: Problem, moments: Moments, frame: Frame, given: Array, is_path: bool
) -> Array:
    objective, neutral = problem.objective, problem.neutral
    xp = namespace(neutral, given, frame.least_squares)
    if given is not None:
        return xp.where(problem.free, _columns(given, objective.target), neutral)
    is_single = objective.target is None and not is_path
    if objective.loss is LOG_LOSS and is_single and frame.least_squares is not None:
        return neutral + _discriminant(moments, frame)
    if objective.loss.name != CUSTOM:
        return neutral
    # Most custom losses measure output − target, and end near least squares; but not all.
    fitted = frame.least_squares
    fitted = neutral if fitted is None else _columns(fitted, objective.target)
    fitted = xp.where(frame.condition < epsilon(neutral) ** -0.7, fitted, 0)
    fitted = xp.concatenate([fitted[:-1], _columns(moments.offset, objective.target)[None]])
    closer = rows.sum(mean_loss, objective, fitted) < rows.sum(mean_loss, objective, neutral)
    return xp.where(closer, fitted, neutral)


def _discriminant(moments: Moments, frame: Frame) -> Array:
    """Fisher's linear discriminant, which spares logistic regression about two Newton steps.

    It is least squares over p·(1 − p)·(1 − R²). Rare or well-separated classes would overshoot.
    """
    xp, variance = namespace(frame.least_squares), moments.curvature(LOG_LOSS)
    explained = (frame.least_squares * moments.cross).sum() / variance
    usable = moments.free[-1] & (frame.condition < 1e4) & (variance > 0.05)
    return xp.where(usable, frame.least_squares / (variance * xp.maximum(1 - explained, 0.5)), 0)


def _point(
    rows: Rows,
    moments: Moments,
    spec: Spec,
    problem: Problem,
    frame: Frame,
    near: newton.Start,
    penalty: Penalty,
) -> tuple[newton.Start, tuple[Outcome, Array]]:
    """One alpha: a start for the next, the outcome, and how many directions the data determine."""
    xp, basis, neutral = namespace(near.theta, penalty.alpha), frame.basis(penalty), problem.neutral
    lasso = penalty.lasso(moments.unit) if spec.has_l1 else None
    problem = problem._replace(ridge=penalty.ridge(moments.unit), lasso=lasso)
    directions = moments.free if basis is None else basis.kept
    size = len(directions) * neutral.shape[1]
    kept = xp.where(frame.knows_rank, directions.sum(dtype=int), -1)

    outcome, following = None, None
    if spec.has_l1 and len(neutral) > 65 and size > MOST_FOR_PLAIN_LASSO:
        outcome = working_set.minimize(rows, problem, near.theta)
    elif frame.patience:
        outcome = _by_lbfgs(rows, moments, spec, problem, basis, near.theta, frame.patience)
    elif not spec.has_l1 and not _suits_newton(rows, problem, size):
        outcome = _by_lbfgs(rows, moments, spec, problem, basis, near.theta, lbfgs.MOST_STEPS)
        if size <= MOST_FOR_NEWTON and not tracing() and outcome.status == Status.NOT_CONVERGED:
            outcome, near = None, newton.Start(outcome.theta)
    if outcome is None:
        outcome, following = _by_newton(rows, moments, problem, basis, near, frame)
    if tracing() or following is None or outcome.status != Status.OK:
        following = newton.Start(
            xp.where(outcome.status == Status.OK, outcome.theta, neutral), None, near.age
        )
    return following, (outcome, kept)


def _suits_newton(rows: Rows, problem: Problem, size: int) -> bool:
    """Without a penalty only Newton's steps can show that the classes are partly separated."""
    if tracing():
        return size <= MOST_FOR_TRACED_NEWTON
    cheap = size <= newton.ALWAYS_SUITS or ((rows.count or 0) + size) * size**2 < 1e9
    return cheap or (size <= MOST_FOR_NEWTON and not problem.ridge.any())


def _by_newton(
    rows: Rows,
    moments: Moments,
    problem: Problem,
    basis: qr.Basis | None,
    near: newton.Start,
    frame: Frame,
) -> tuple[Outcome, newton.Start | None]:
    if basis is None:
        may_narrow = not tracing() and rows.dtype == np.float64 and frame.condition < 1e4
        # A far point that is fitted well drags the mean, but has no curvature to give it.
        standard, central = moments.features, moments.central_features()
        problem = problem._replace(objective=problem.objective._replace(features=central))
        near = near._replace(theta=standard.recentre(near.theta, central))
        if near.hessian is None and problem.objective.loss.name != CUSTOM:
            near = newton.pilot(rows, problem, near, bool(may_narrow))
        outcome, near = newton.minimize(rows, problem, near, bool(may_narrow))
        outcome = outcome._replace(theta=central.recentre(outcome.theta, standard))
        return outcome, near._replace(theta=central.recentre(near.theta, standard))
    problem = problem._replace(
        objective=problem.objective._replace(basis=basis.columns),
        free=basis.kept[:, None] & problem.free.any(axis=0),
        neutral=dot(basis.dual, problem.neutral),
    )
    (theta, status, escape), _ = newton.minimize(
        rows, problem, newton.Start(dot(basis.dual, near.theta))
    )
    return Outcome(dot(basis.columns, theta), status, dot(basis.columns, escape)), None


def _by_lbfgs(
    rows: Rows,
    moments: Moments,
    spec: Spec,
    problem: Problem,
    basis: qr.Basis | None,
    start: Array,
    most_steps: int,
) -> Outcome:
    xp, ridge = namespace(start, problem.ridge), problem.ridge / problem.curvature
    if basis is not None:
        by, start = basis.columns, dot(basis.columns, dot(basis.dual, start))
    elif moments.gram is not None:
        by = qr.basis_of_gram(moments, ridge).columns
    else:
        # Without a penalty, only steps in the penalty's units lead to the answer of least norm.
        relative = moments.unit / moments.unit.max()
        least_norm = ~ridge.any() & (moments.unit > 0) & (moments.rows <= len(ridge))
        by = moments.free * xp.where(
            least_norm, relative[:-1].min() / relative, 1 / xp.sqrt(1 + ridge)
        )
    tolerance = max(1e-6 if spec.storage_epsilon > 1e-10 else 0, spec.tolerance)
    return lbfgs.minimize(rows, problem, start, by, tolerance, most_steps)


def _columns(values: Array, target: Array | None) -> Array:
    if target is None:
        return values
    return namespace(values, target).take(values, target[None], axis=-1)
