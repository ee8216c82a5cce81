"""Choose the method from the loss and the shape."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxreg.arrays import Array, namespace, tracing
from jaxreg.exact import dual, frames, iterative, least_squares, newton, quick, separation
from jaxreg.exact.frames import Frame
from jaxreg.exact.solution import Solution
from jaxreg.model.features import Features
from jaxreg.model.losses import SQUARED_ERROR
from jaxreg.model.status import Status
from jaxreg.rows.fold import Chunked, Rows
from jaxreg.rows.host import HostRows
from jaxreg.rows.moments import Moments, Products, Spec, measure
from jaxreg.rows.penalty import Penalty

# Numbers of terms.
MOST_FOR_GRAM = 8192
MOST_TO_PRECONDITION = 2048  # with a penalty, L-BFGS can do without the Gram matrix
MOST_FOR_LASSO_GRAM = 1024
FEWEST_FOR_WIDE = 48
FEWEST_FOR_NARROW = 192
MOST_WIDE_ENTRIES = 2**28
FEWEST_STEPS = 25  # in which L-BFGS may converge


class Start(NamedTuple):
    features: Features
    theta: Array


def solve(
    rows: Rows,
    spec: Spec,
    penalty: Penalty,
    start: Start | None = None,
    moments: Moments | None = None,
) -> Solution:
    """The minimiser for each alpha. `moments`, if known, are those of `products(...)`."""
    if spec.layout.degree > 1 and not (spec.standardize or tracing() or penalty.alpha.any()):
        # Raw monomials are needlessly collinear. If the minimiser is unique, units do not matter.
        solution = solve(rows, spec._replace(standardize=True), penalty, start)
        if (solution.rank == spec.layout.terms).all():
            return solution
    if len(penalty.alpha) == 1:
        return _solve_in_order(rows, spec, penalty, start, moments)
    order = namespace(penalty.alpha).argsort(-penalty.alpha)  # strong penalties are easy starts
    found = _solve_in_order(
        rows, spec, penalty._replace(alpha=penalty.alpha[order]), start, moments
    )
    restored = jax.tree.map(lambda values: values[order.argsort()], found[1:])
    return Solution(found.features, *restored)


def products(rows: Rows, spec: Spec, penalty: Penalty) -> Products:
    """Whether the first pass should form the Gram matrix."""
    terms, squared = spec.layout.terms, spec.loss is SQUARED_ERROR
    most = MOST_FOR_GRAM
    if spec.has_l1:
        most = MOST_FOR_LASSO_GRAM if squared else 0
    elif isinstance(rows, Chunked) and penalty.alpha.all() and (rows.form.sparse or not squared):
        most = MOST_TO_PRECONDITION
    return "none" if terms > most or is_wide(rows, spec) else "full"


def is_wide(rows: Rows, spec: Spec) -> bool:
    """Whether there are more terms than rows, and it is fine to hold them all at once."""
    if isinstance(rows, Chunked) and (rows.collective or rows.form.is_matrix or rows.count is None):
        return False
    return _has_few_rows(rows, spec) and (rows.count or 0) * spec.layout.terms <= MOST_WIDE_ENTRIES


def _has_few_rows(rows: Rows, spec: Spec) -> bool:
    return max(rows.count or 0, FEWEST_FOR_WIDE) < spec.layout.terms


def _solve_in_order(
    rows: Rows, spec: Spec, penalty: Penalty, start: Start | None, moments: Moments | None
) -> Solution:
    if start is None and moments is None:
        if solution := quick.attempt(rows, spec, penalty):
            return solution
        if _has_few_rows(rows, spec) and not spec.has_l1:
            square = functools.partial(_solve_in_order, penalty=penalty, start=None, moments=None)
            if solution := dual.solve(rows, spec, penalty, square):
                return solution
    for first, frame, narrow in _first_passes(rows, spec, penalty, moments):
        if solution := _solve_from(first, rows, spec, penalty, start, narrow, frame):
            return solution
    raise AssertionError("the last way to solve never gives up")


def _first_passes(
    rows: Rows, spec: Spec, penalty: Penalty, known: Moments | None
) -> Iterator[tuple[Moments, Frame, bool]]:
    """Moments to solve from, the cheapest first; with their frame, and whether they are narrow."""
    wanted = products(rows, spec, penalty)
    if known is None and wanted == "full":
        if (patience := _patience(rows, spec, penalty)) >= FEWEST_STEPS:
            yield measure(rows, spec, "none"), Frame(patience=patience), False
        if piloted := frames.from_pilot(rows, spec, penalty):
            yield *piloted, False
        if _may_narrow(rows, spec):
            yield measure(rows, spec, "narrow"), Frame(), True
    yield known or measure(rows, spec, wanted), Frame(), False


def _patience(rows: Rows, spec: Spec, penalty: Penalty) -> int:
    """How many steps of L-BFGS per alpha cost as much as to form and factor the Gram matrix.

    Columns that are little correlated need fewer, and at worst the attempt doubles the time.
    """
    if not isinstance(rows, HostRows) or spec.loss.margin is None or spec.has_l1:
        return 0
    if not penalty.alpha.all() or spec.coupled_parameters <= newton.ALWAYS_SUITS:
        return 0
    terms, entries = spec.layout.terms, len(rows) * spec.layout.terms
    entries = 5 * rows.matrix.X.nnz if rows.matrix else entries
    steps = (entries**2 / len(rows) / 40 + terms**3 / 8) / (entries + 10**6)
    return int(steps / (1 + spec.outputs / 6) / len(penalty.alpha))


def _may_narrow(rows: Rows, spec: Spec) -> bool:
    """A float32 Gram matrix pays where its product outweighs the pass that then refines it."""
    if not isinstance(rows, Chunked) or not rows.in_memory or rows.form.sparse or spec.has_l1:
        return False
    fewest = FEWEST_FOR_NARROW if spec.loss is SQUARED_ERROR else FEWEST_FOR_NARROW // 4
    return rows.dtype == np.float64 and fewest <= spec.layout.terms <= (rows.count or 0) // 16


def _solve_from(
    moments: Moments,
    rows: Rows,
    spec: Spec,
    penalty: Penalty,
    start: Start | None,
    narrow: bool,
    frame: Frame | None,
) -> Solution | None:
    """None if a `narrow` Gram matrix proved too coarse, or the frame's patience ran out."""
    xp = namespace(moments.weight, penalty.alpha)
    allowed = (
        xp.isfinite(penalty.alpha) & (penalty.alpha >= 0) & (abs(penalty.l1_ratio - 0.5) <= 0.5)
    )
    hopeless = xp.where(separation.is_hopeless(moments, spec), Status.SEPARATED, Status.OK)
    refusal = xp.where(moments.valid & allowed, hopeless, Status.BAD_INPUT)
    if not tracing() and refusal.any():
        zeros = np.zeros((len(refusal), len(moments.free), len(moments.offset)), rows.dtype)
        return Solution(moments.features, zeros, refusal, np.full(len(refusal), -1))

    wide = moments.gram is None and not spec.has_l1 and is_wide(rows, spec)
    if spec.loss is SQUARED_ERROR and wide:
        solution = least_squares.by_dual(rows, moments, penalty)
    elif spec.loss is SQUARED_ERROR and moments.gram is not None and spec.has_l1:
        solution = least_squares.by_coordinates(moments, penalty)
    elif spec.loss is SQUARED_ERROR and moments.gram is not None:
        solution = least_squares.by_normal_equation(rows, moments, penalty, narrow)
    else:
        frame = frames.for_wide(rows, moments, spec) if wide else frame
        if moments.gram is not None and not spec.has_l1:
            frame = frames.for_tall(rows, moments, spec, penalty, narrow)
        theta = start and start.features.convert(start.theta, moments.features)
        solution = frame and iterative.solve(rows, moments, spec, penalty, theta, frame)
    if solution is None or (frame and frame.patience and solution.status.any()):
        return None
    finite = xp.isfinite(solution.theta).all(axis=(1, 2))
    status = xp.where(
        finite | (solution.status != Status.OK), solution.status, Status.NOT_CONVERGED
    )
    return solution._replace(status=xp.where(refusal > 0, refusal, status))
