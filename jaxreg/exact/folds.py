"""The path of alphas on each training fold."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxreg.arrays import epsilon
from jaxreg.exact import least_squares, normal, qr, solve
from jaxreg.exact.solution import Solution
from jaxreg.model.losses import SQUARED_ERROR
from jaxreg.model.status import Status
from jaxreg.rows import moments as first_pass
from jaxreg.rows.chunk import merge
from jaxreg.rows.fold import Chunked
from jaxreg.rows.moments import Guess, Moments, Spec, Sums
from jaxreg.rows.penalty import Penalty

MOST_SHARED_ENTRIES = 2**26  # of all the folds' Gram matrices
MANY_ENTRIES = 2**20
SLACK = 100  # a fold's error may be this many times that of a final fit


class Measured(NamedTuple):
    """What the first pass found."""

    whole: Moments
    trains: list[Moments] | None = None  # of each training fold, where those are enough
    tests: tuple[Guess, list[Sums]] | None = None


def shares_passes(rows: Chunked, spec: Spec, penalty: Penalty, folds: int) -> bool:
    """Whether the folds' moments are all that is needed. They are not if the features differ."""
    return (
        spec.loss is SQUARED_ERROR
        and spec.layout.degree == 1
        and solve.products(rows, spec, penalty) == "full"
        and folds * spec.layout.terms**2 <= MOST_SHARED_ENTRIES
    )


def one_by_one(
    rows: Chunked, trains: Sequence[np.ndarray], spec: Spec, penalty: Penalty
) -> Iterator[Solution]:
    if (rows.count or 0) * spec.layout.terms > MANY_ENTRIES:
        spec = spec._replace(tolerance=1e-7)  # which moves a held-out loss by about 1e-9
    for train in trains:
        yield solve.solve(rows.subset(train), spec, penalty)


def measure_parts(rows: Chunked, parts: Sequence[np.ndarray], spec: Spec) -> Measured:
    """For held-out parts that cover the rows once. One pass.

    The others' sums are added and a part's is never subtracted, as an outlier would leave its
    rounding behind.
    """
    guess = first_pass.make_guess(rows, spec)
    sums = _sum_each(rows, parts, [guess] * len(parts), spec)
    before = [*itertools.accumulate(sums, merge)]
    after = [*itertools.accumulate(reversed(sums), merge)][::-1]
    others = [after[1], *map(merge, before[:-2], after[2:], strict=True), before[-2]]
    whole, *each = (first_pass.conclude(total, guess, spec) for total in [after[0], *others])
    return Measured(whole, each, (guess, sums))


def measure_each(rows: Chunked, trains: Sequence[np.ndarray], spec: Spec) -> Measured:
    """For training sets that are not the complements of a partition. One pass."""
    guess = first_pass.make_guess(rows, spec)
    sums = _sum_each(rows, [None, *trains], [guess] * (len(trains) + 1), spec)
    whole, *each = (first_pass.conclude(total, guess, spec) for total in sums)
    return Measured(whole, each)


def held_out(measured: Measured, solutions: list[Solution]) -> np.ndarray | None:
    """For each fold, the weight and then the weighted loss at each alpha, with no pass.

    ‖Zθ − y‖² = θᵀZᵀZθ − 2θᵀZᵀy + yᵀy. None if that cancels, as it does for a close fit.
    """
    if measured.tests is None:
        return None
    (guess, parts), totals = measured.tests, []
    for part, solution in zip(parts, solutions, strict=True):
        assert part.gram is not None
        theta = solution.features.convert(solution.theta, guess.features)
        theta[:, -1] -= guess.target.shift
        theta /= guess.target.scale
        gram, cross = np.split(part.gram.matrix(), [theta.shape[1]], axis=1)
        error = (theta * (gram @ theta - 2 * cross)).sum(axis=1) + part.target_powers[1]
        size = np.sqrt(abs(gram.diagonal())) @ abs(theta) + np.sqrt(part.target_powers[1])
        if not (epsilon(gram) * size**2 <= 1e-12 * error).all():
            return None
        totals.append([part.weight, *error @ guess.target.scale**2])
    return np.array(totals)


def together(
    rows: Chunked,
    trains: Sequence[np.ndarray],
    moments: list[Moments],
    spec: Spec,
    penalty: Penalty,
) -> list[Solution]:
    """From the folds' moments. Those that need more of the rows share at most two passes."""
    eps = epsilon(moments[0].weight)
    off_centre = [i for i, fold in enumerate(moments) if fold.valid and fold.error > SLACK * eps]
    if off_centre:
        guesses = [_better_guess(moments[i]) for i in off_centre]
        again = _sum_each(rows, [trains[i] for i in off_centre], guesses, spec)
        for i, total, guess in zip(off_centre, again, guesses, strict=True):
            moments[i] = first_pass.conclude(total, guess, spec)

    def on_each[T](function: Callable[[Moments], T]) -> list[T]:
        tasks = (functools.partial(function, fold) for fold in moments)
        return [*rows.workers.run(tasks, parallel=16 < spec.layout.terms < 1024)]

    if spec.has_l1:
        return on_each(lambda fold: _refused(least_squares.by_coordinates(fold, penalty), fold))
    estimates = on_each(lambda fold: normal.estimate(fold, penalty.ridge(fold.unit)))
    thetas = [estimate.theta for estimate in estimates]
    doubtful = [
        i
        for i, (fold, estimate) in enumerate(zip(moments, estimates, strict=True))
        if fold.valid and not (estimate.error <= SLACK * normal.wanted_error(estimate.theta)).all()
    ]
    if doubtful:
        whitened = [qr.whiten(moments[i]) for i in doubtful]
        args = [
            (moments[i].features, moments[i].offset, w[0])
            for i, w in zip(doubtful, whitened, strict=True)
        ]
        grams = rows.sum_each([trains[i] for i in doubtful], qr.products, args)
        for i, gram, (_, root) in zip(doubtful, grams, whitened, strict=True):
            factor = qr.conclude(gram, root, moments[i].weight)
            thetas[i] = qr.least_squares(factor, moments[i], penalty.ridge(moments[i].unit))[0]
    unknown_rank = np.full(len(penalty.alpha), -1)
    return [
        _refused(least_squares.finish(fold, theta, unknown_rank), fold)
        for fold, theta in zip(moments, thetas, strict=True)
    ]


def _sum_each(
    rows: Chunked, subsets: Sequence[np.ndarray | None], guesses: list[Guess], spec: Spec
) -> list[Sums]:
    args = [(guess,) for guess in guesses]
    return rows.sum_each(subsets, first_pass.sums, args, loss=spec.loss, products="full")


def _better_guess(moments: Moments) -> Guess:
    target = moments.target._replace(
        scale=np.where(moments.target.scale > 0, moments.target.scale, 1)
    )
    return Guess(moments.features, target)


def _refused(solution: Solution, moments: Moments) -> Solution:
    return solution._replace(status=np.where(moments.valid, solution.status, Status.BAD_INPUT))
