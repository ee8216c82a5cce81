"""Squared error with a ridge penalty or none: the normal equation, and QR if that will not do."""

import numpy as np

from jaxreg import loop
from jaxreg.arrays import Array, namespace
from jaxreg.exact import lasso, normal, polish, qr, wide
from jaxreg.exact.solution import Solution
from jaxreg.model.status import Status
from jaxreg.rows.fold import Chunked, Rows
from jaxreg.rows.moments import Moments
from jaxreg.rows.penalty import Penalty


def by_normal_equation(
    rows: Rows, moments: Moments, penalty: Penalty, narrow: bool
) -> Solution | None:
    """None if the Gram matrix was `narrow`, and that proved too coarse."""
    ridges = penalty.ridge(moments.unit)
    estimate = normal.refine(rows, moments, ridges, normal.estimate(moments, ridges))
    doubtful = ~(estimate.error <= normal.wanted_error(ridges)).all() & moments.valid
    if narrow and doubtful:
        return None
    factor = None

    def by_qr(_: tuple[Array, Array]) -> tuple[Array, Array]:
        nonlocal factor
        factor = qr.factor(rows, moments)
        return qr.least_squares(factor, moments, ridges)

    solution = finish(
        moments, *loop.branch(doubtful, by_qr, (estimate.theta, full_rank(moments, penalty)))
    )
    if not isinstance(rows, Chunked) or len(ridges) > 1 or not polish.is_possible(rows):
        return solution
    theta, condition = solution.theta[0], estimate.condition[0] if factor is None else 1e16
    if not polish.is_worthwhile(moments, theta, condition):
        return solution
    inverse = _inverse_factor(moments, ridges[0] / 2, factor)
    return solution._replace(
        raw=polish.raw_parameters(rows, moments, ridges[0], theta, inverse)[None]
    )


def full_rank(moments: Moments, penalty: Penalty) -> Array:
    """What a sound normal equation shows: that every direction counts, unless a ridge hid it."""
    xp = namespace(moments.free, penalty.alpha)
    return xp.where(penalty.alpha > 0, -1, moments.free.sum(dtype=int))


def _inverse_factor(moments: Moments, ridge: Array, factor: qr.Factor | None) -> Array:
    if factor is not None:
        return qr.basis(factor.root, moments, ridge).columns
    return qr.basis_of_gram(moments, ridge).columns


def by_dual(rows: Rows, moments: Moments, penalty: Penalty) -> Solution:
    table = wide.gather(rows, moments)
    theta, kept = wide.least_squares(table, wide.spectrum(table, moments), moments, penalty.alpha)
    return finish(moments, theta, namespace(kept).broadcast_to(kept, penalty.alpha.shape))


def by_coordinates(moments: Moments, penalty: Penalty) -> Solution:
    strengths = (penalty.ridge(moments.unit), penalty.lasso(moments.unit))
    theta, reached = lasso.least_squares(moments.gram, moments.cross, moments.free, *strengths)
    xp = namespace(theta)
    solution = finish(moments, theta, xp.full(len(theta), -1))
    return solution._replace(status=xp.where(reached, solution.status, Status.NOT_CONVERGED))


def finish(moments: Moments, theta: Array, kept: Array) -> Solution:
    """Add the offset back. `kept` counts directions with the intercept, or is −1."""
    xp = namespace(theta, kept)
    theta = xp.concatenate([theta[:, :-1], theta[:, -1:] + moments.offset], axis=1)
    rank = xp.where(kept < 0, -1, kept - moments.free[-1])
    return Solution(moments.features, theta, xp.full(len(theta), Status.OK, np.int32), rank)
