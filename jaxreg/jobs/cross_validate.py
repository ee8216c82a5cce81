"""`cross_validate`: the held-out loss at each alpha, and the model at the best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from jaxreg.arrays import Array, dot, tracing
from jaxreg.exact import alphas as derived
from jaxreg.exact import dual, leave_one_out, solve
from jaxreg.exact import folds as on_folds
from jaxreg.exact.folds import Measured
from jaxreg.exact.solution import Solution
from jaxreg.inputs import arguments, door, survey
from jaxreg.inputs.data import Data
from jaxreg.jobs import assemble, errors, fit
from jaxreg.jobs import folds as splits
from jaxreg.jobs.predict import Kind, block_outputs, finish
from jaxreg.model.display import Table, Tabular
from jaxreg.model.features import Features
from jaxreg.model.losses import SQUARED_ERROR, Loss, LossLike
from jaxreg.model.model import Model
from jaxreg.model.status import Status
from jaxreg.rows import processes
from jaxreg.rows.chunk import Block
from jaxreg.rows.fold import Chunked, local_count
from jaxreg.rows.moments import Moments, Spec, measure
from jaxreg.rows.penalty import Penalty
from jaxreg.rows.shards import ShardRows


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Tabular):
    """What `cross_validate` returns.

    Attributes:
        alphas: those tried.
        loss: for each alpha, the weighted mean over all held-out rows; `inf` if a fold failed.
        fold_loss: `(folds, alphas)`.
        alpha: the best.
        model: refitted on all the rows at that alpha.
        predictions: each row's held-out value or probabilities at that alpha: their mean if it
            is held out more than once, and NaN if never.

    >>> jaxreg.cross_validate([0, 1, 2, 3], [0, 1, 1, 4], folds=2, alphas=[0, 1]).fold_loss.shape
    (2, 2)
    """

    alphas: Array
    loss: Array
    fold_loss: Array
    alpha: Array
    model: Model
    predictions: Array

    def _table(self) -> Table:
        alphas, loss = np.asarray(self.alphas), np.asarray(self.loss)
        best = int(loss.argmin())
        shown = np.unique([best, *np.linspace(0, len(loss) - 1, 12).round().astype(int)])
        marks = ["best" if index == best else "" for index in shown]
        return Table(
            f"Cross-validation: {len(self.fold_loss):,} folds, {len(loss)} alphas, "
            f"best {alphas[best]:.6g}",
            [("alpha", alphas[shown]), ("held-out loss", loss[shown]), ("", marks)],
        )


class Scores(NamedTuple):
    fold_loss: np.ndarray
    loss: np.ndarray
    outputs: Callable[[int, Kind], np.ndarray]  # held out, at one alpha and of one kind


def cross_validate(
    X: Any,
    y: Any = None,
    *,
    alphas: Any = None,
    folds: Any = 5,
    key: Any = None,
    loss: LossLike = "squared_error",
    l1_ratio: ArrayLike = 0.0,
    degree: int = 1,
    standardize: bool = True,
    intercept: bool = True,
    sample_weight: Any = None,
    categorical: Sequence[str] = (),
    classes: Any = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Choose alpha by held-out loss. The arguments after `key` are `fit`'s.

    Each fold equals `fit` on its training rows, standardisation included.

    Args:
        alphas: `None` derives a grid from the data. One number validates just that model.
        folds: a count (shuffled, and stratified for classes), each row's fold, `(train, test)`
            pairs of row numbers, or `"loo"`. For ridge, `"loo"` is a closed form that keeps the
            scales and the total penalty of the whole data.
        key: the JAX key of the shuffle. `None` is key 0.

    >>> cv = jaxreg.cross_validate([0, 1, 2, 3], [0, 1, 1, 4], folds="loo", alphas=[0])
    >>> cv.loss.round(7)
    array([2.2335601])
    """
    if tracing():
        raise ValueError("cross_validate cannot run under jit, vmap or grad; use path there")
    alphas = None if alphas is None else arguments.amount("alphas", alphas, ndim=1)
    ratio, key = arguments.amount("l1_ratio", l1_ratio, 1), arguments.key(key)
    strength = np.ones(1) if alphas is None else alphas
    asked = survey.request(loss, degree, standardize, intercept, categorical, classes, strength)
    with door.enter(X, y, progress) as call:
        data = call.learn(X, y, sample_weight, asked, centre=fit.may_centre(asked))
        spec, rows = assemble.spec(data, asked, asked.penalised and bool(ratio)), data.rows
        assert isinstance(rows, Chunked)
        penalty = Penalty(strength.astype(call.dtype), ratio.astype(call.dtype))
        closed_form = (
            splits.is_leave_one_out(folds) and spec.loss is SQUARED_ERROR and not spec.has_l1
        )
        split = None if closed_form else splits.make(data, folds, key)
        measured = _measure(rows, split, spec, penalty)
        if not (moments := measured.whole).valid:
            data.raise_fault()

        def score(alphas: np.ndarray) -> Scores:
            at = penalty._replace(alpha=alphas.astype(call.dtype))
            if split is None:
                return _leave_one_out(rows, moments, spec, at)
            fit.check_path_size(data, len(alphas) * len(split.tests))
            return _refit(rows, split, measured, spec, at)

        if alphas is None:
            alphas, scores = _search(score, derived.grid(rows, moments, spec, float(ratio)))
        else:
            scores = score(alphas)

        best = int(scores.loss.argmin())
        penalty = penalty._replace(alpha=alphas[[best]].astype(call.dtype))
        known = None if moments.gram is None else moments
        solution = solve.solve(rows, spec, penalty, moments=known)
        model = fit.report(call, data, solution, alphas[best])
        if len(alphas) > 1 and np.isinf(scores.loss[best]):
            raise errors.FitError(
                "at every alpha some fold failed; use larger alphas or fewer folds",
                Status.NOT_CONVERGED,
                model,
            )
        alphas, mean_loss, fold_loss = call.deliver(
            (alphas.astype(model.alpha.dtype), scores.loss, scores.fold_loss)
        )
        predictions = _predictions(call, data, scores, best)
        return CrossValidation(alphas, mean_loss, fold_loss, alphas[best], model, predictions)


def _search(score: Callable[[np.ndarray], Scores], alphas: np.ndarray) -> tuple[np.ndarray, Scores]:
    """A derived grid, widened until it holds the best, and its scores."""
    scores = score(alphas)
    for _ in range(derived.MOST_WIDENINGS):
        if (wider := derived.widened(alphas, scores.loss)) is None:
            break
        alphas, scores = wider, score(wider)
    return alphas, scores


def _measure(rows: Chunked, split: splits.Folds | None, spec: Spec, penalty: Penalty) -> Measured:
    if split is None:
        unpenalised = penalty._replace(alpha=0 * penalty.alpha)
        return Measured(measure(rows, spec, solve.products(rows, spec, unpenalised)))
    if not on_folds.shares_passes(rows, spec, penalty, len(split.tests)):
        return Measured(measure(rows, spec, "none"))
    if split.is_partition:
        return on_folds.measure_parts(rows, split.tests, spec)
    return on_folds.measure_each(rows, split.trains, spec)


def _refit(
    rows: Chunked, split: splits.Folds, measured: Measured, spec: Spec, penalty: Penalty
) -> Scores:
    if measured.trains is None:
        solutions: list[Solution] = [*on_folds.one_by_one(rows, split.trains, spec, penalty)]
    else:
        solutions = on_folds.together(rows, split.trains, measured.trains, spec, penalty)
    failed = np.array([solution.status != Status.OK for solution in solutions])
    paths = [(solution.features, solution.theta) for solution in solutions]
    if (totals := on_folds.held_out(measured, solutions)) is None:
        totals = np.array(rows.sum_each(split.tests, _held_out, paths, loss=spec.loss))
    weight, total = totals[:, :1], np.where(failed | np.isnan(totals[:, 1:]), np.inf, totals[:, 1:])

    def outputs(best: int, kind: Kind) -> np.ndarray:
        chosen = [
            (features, thetas[best] * (np.nan if failures[best] else 1))
            for (features, thetas), failures in zip(paths, failed, strict=True)
        ]
        parts = [
            finish(part, spec.loss, kind) for part in rows.map_each(split.tests, _outputs, chosen)
        ]
        index, values = np.concatenate(split.tests), np.concatenate(parts)
        result = np.zeros((local_count(rows), *values.shape[1:]), values.dtype)
        if split.is_partition:
            result[index] = values
            return result
        np.add.at(result, index, values)
        return (result.T / np.bincount(index, minlength=len(result))).T

    return Scores(total / weight, total.sum(axis=0) / weight.sum(), outputs)


def _held_out(block: Block, features: Features, thetas: Array, *, loss: Loss) -> Array:
    """The weight, then the weighted loss at each alpha."""
    alphas, p, k = thetas.shape
    output = block_outputs(block, features, thetas.transpose(1, 0, 2).reshape(p, -1))
    losses = loss.per_row(output.reshape(-1, k), jnp.repeat(block.y, alphas, axis=0))
    losses = jnp.where(block.live[:, None], losses.reshape(-1, alphas), 0)
    return jnp.concatenate([block.weight.sum()[None], dot(block.weight, losses)])


def _outputs(block: Block, features: Features, theta: Array) -> Array:
    return block_outputs(block.all_live(), features, theta)


def _leave_one_out(rows: Chunked, moments: Moments, spec: Spec, penalty: Penalty) -> Scores:
    if moments.gram is None and not solve.is_wide(rows, spec):
        raise ValueError(
            f'folds="loo" is limited to {solve.MOST_FOR_GRAM:,} terms for these data; use folds=5'
        )
    if moments.rows < 2:
        raise ValueError('folds="loo" needs at least 2 rows of positive weight')
    if moments.rows * len(penalty.alpha) > fit.MOST_PATH_ENTRIES * 2:
        raise ValueError(
            f'folds="loo" on {moments.rows:,} rows and {len(penalty.alpha)} alphas is above the '
            f"limit of {fit.MOST_PATH_ENTRIES * 2:,} fold losses; use folds=5 or fewer alphas"
        )
    if moments.gram is None and (square := dual.as_square(rows, spec)):
        rows, spec = square
        moments = measure(rows, spec)
    smoother = leave_one_out.smoother(rows, moments, spec, penalty)
    table = rows.map(leave_one_out.losses, smoother)
    weight, losses = table[:, 0], table[:, 1:]
    total = weight @ (losses if weight.all() else np.where(weight[:, None] > 0, losses, 0))
    total = sum(processes.share(total)) if rows.collective else total
    losses[weight == 0] = np.nan

    def outputs(best: int, _: Kind) -> np.ndarray:
        at_best = smoother._replace(gains=smoother.gains[:, [best]])
        return rows.map(leave_one_out.outputs, at_best)[:, :, 0]

    return Scores(losses, total / moments.weight, outputs)


def _predictions(call: door.Call, data: Data, scores: Scores, best: int) -> Array:
    schema = data.schema
    values = scores.outputs(best, "mean" if schema.labels is None else "probabilities")
    values = values if data.origin.y is None else values + data.origin.y
    if not schema.target_shape or schema.resolved_loss().has_idle_level:
        values = values[:, 0]
    if call.on_host:
        return values.astype(np.float64, copy=False)
    if isinstance(data.rows, ShardRows):
        return data.rows.piece.X.spread(values.astype(call.dtype))
    return call.deliver(values.astype(call.dtype))
