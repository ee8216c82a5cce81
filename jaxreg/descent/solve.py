"""From rows and settings to the outcome of every lane."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from jaxreg import loop
from jaxreg.arrays import Array, namespace, tracing
from jaxreg.descent import defaults, driver, schedules
from jaxreg.descent.driver import Group, Outcome
from jaxreg.descent.task import Lanes, Quadratic, Task
from jaxreg.model.features import Features, Layout
from jaxreg.model.losses import POISSON, SQUARED_ERROR
from jaxreg.model.status import Status
from jaxreg.rows import resident, scales
from jaxreg.rows.fold import Chunked, Rows, total_count
from jaxreg.rows.moments import Moments, Spec, measure
from jaxreg.rows.objective import Objective, mean_loss

MOST_FOR_GRAM = 1024  # terms
MOST_HISTORY = 2**28  # numbers
MOST_BATCH_ENTRIES = 2**28
RETRIES = 3
# The schedules that every task has before the user's.
CONSTANT, DERIVED, FIRST_GIVEN = range(3)


class Settings(NamedTuple):
    """What shapes the program. It is a static argument."""

    spec: Spec
    batch_sizes: tuple[int | None, ...]
    epochs: int | None
    eval_every: int | None
    patience: int | None
    sampling: str
    optimizer: Any
    derives_rate: bool  # for some lane


class Numbers(NamedTuple):
    lanes: Lanes  # for each batch size
    schedules: tuple[Partial, ...]
    key: Array
    tol: Array
    start: tuple[Features | None, Array] | None  # None is random; θ without features is as it is


class Result(NamedTuple):
    features: Features
    outcome: Outcome
    valid: Array  # (2,): whether the training and the validation data are


class BadDataError(Exception):
    """A sum over the training (0) or the validation (1) rows was invalid."""


def solve(
    data: tuple[Rows, Rows | None], settings: Settings, numbers: Numbers, devices: Any = ()
) -> Result:
    (rows, validation), spec = data, settings.spec
    moments = measure(rows, spec, "full" if _wants_gram(rows, settings) else "none")
    held = None if validation is None else measure(validation, _plain(spec), "none")
    xp = namespace(moments.weight)
    valid = xp.stack([moments.valid, (held or moments).valid])
    if not tracing() and not valid.all():
        raise BadDataError(int(valid.argmin()))

    count = total_count(rows)
    features = moments.features if spec.standardize else Features.identity(spec.layout, rows.dtype)
    objective = Objective(spec.loss, features, moments.weight)
    # As in the textbook, a constant column of features as given has a gradient like any other.
    as_given = (moments.unit > 0) & (not spec.standardize)
    free = (moments.free | as_given).astype(rows.dtype)[:, None]
    around = scales.neutral(rows, objective, moments)
    theta, baseline = _start(rows, numbers, objective, moments, around)
    lengthens = settings.epochs is None and moments.gram is not None and spec.standardize
    lengthens &= not tracing()
    stiffness = None
    if settings.derives_rate or lengthens:
        stiffness = scales.stiffness(rows, objective, free, count, around)
    uses_moments = moments.gram is not None and _is_quadratic(rows, spec)
    task = Task(
        objective=objective,
        validation=held and objective._replace(weight=held.weight),
        quadratic=Quadratic(moments, features) if uses_moments else None,
        free=free,
        count=count,
        key=numbers.key,
        schedules=(),
        steps=0,
        eval_every=0,
        patience=2**31 - 1 if settings.patience is None else min(settings.patience, 2**31 - 1),
        tol=numbers.tol,
        baseline=baseline,
        batch_size=None,
        sampling=settings.sampling,
        optimizer=settings.optimizer,
    )
    plans = [
        _plan(rows, task, settings, numbers, size, stiffness, moments if lengthens else None)
        for size in settings.batch_sizes
    ]
    _check_history(plans, len(numbers.lanes.alpha), theta.size)
    needs_rows = not uses_moments or any(plan.batch_size for plan in plans)
    placed = resident.place((rows if needs_rows else None, validation))
    groups = []
    for plan in plans:
        lanes = numbers.lanes
        if stiffness is not None and settings.derives_rate:
            rate = stiffness.stable_rate(plan.batch_size, lanes.alpha)
            rate /= defaults.gain(settings.optimizer, stiffness, around)
            lanes = lanes._replace(rate=xp.where(lanes.schedule == DERIVED, rate, lanes.rate))
        groups.append(Group(plan, lanes))
    workers = rows.workers if isinstance(rows, Chunked) else None
    run = functools.partial(
        driver.run, placed, theta=theta * free, workers=workers, devices=devices
    )
    outcomes = run(groups)
    if settings.derives_rate and not (spec.loss is SQUARED_ERROR or spec.loss.classifies):
        outcomes = [*map(functools.partial(_retried, run), groups, outcomes, strict=True)]
    verdict = jax.tree.map(lambda *parts: xp.concatenate(parts), *(o.verdict for o in outcomes))
    return Result(
        features, Outcome(verdict, driver.side_by_side([o.history for o in outcomes])), valid
    )


def _start(
    rows: Rows, numbers: Numbers, objective: Objective, moments: Moments, around: scales.Neutral
) -> tuple[Array, Array]:
    """The first θ; and an ordinary loss to judge divergence by, if that θ is already fitted."""
    zero = namespace(moments.weight).zeros((), rows.dtype)
    if numbers.start is None:
        return defaults.random_start(numbers.key, objective, moments, around), zero
    features, theta = numbers.start
    if features is None:
        return theta, zero
    ordinary = abs(rows.sum(mean_loss, objective, around.theta))
    return features.convert(theta, objective.features), ordinary


def _is_quadratic(rows: Rows, spec: Spec) -> bool:
    """In float32 a loss from the moments would cancel to nothing on a close fit."""
    return spec.loss is SQUARED_ERROR and rows.dtype == np.float64


def _wants_gram(rows: Rows, settings: Settings) -> bool:
    """It tells how many epochs are needed, and may spare a pass for each evaluation."""
    terms = settings.spec.layout.terms
    if terms > MOST_FOR_GRAM:
        return False
    if settings.epochs is None:
        return not tracing() or _is_quadratic(rows, settings.spec)
    return _is_quadratic(rows, settings.spec) and terms < 32 * (settings.epochs + 1)


def _plain(spec: Spec) -> Spec:
    return spec._replace(layout=Layout(spec.layout.numbers, 1, spec.layout.indicators))


def _plan(
    rows: Rows,
    task: Task,
    settings: Settings,
    numbers: Numbers,
    size: int | None,
    stiffness: scales.Stiffness | None,
    moments: Moments | None,
) -> Task:
    """The task for one batch size. With `moments`, a slow problem gets more epochs."""
    count = task.count
    if size is not None and size >= count:
        size = count if settings.sampling == "replace" else None
    if size and size * len(task.free) > MOST_BATCH_ENTRIES and not rows.is_sparse:
        raise ValueError(
            f"batch_size={size:,} rows of {len(task.free):,} terms are above the limit of "
            f"{MOST_BATCH_ENTRIES:,} numbers; use a smaller batch_size, or None for all the rows"
        )
    per_epoch = -(-count // (size or count))
    epochs, calm = settings.epochs or defaults.fewest_epochs(per_epoch), 1.0
    if stiffness is not None:
        rate = stiffness.stable_rate(size)
        if size and (settings.sampling == "ordered" or not resident.fits(rows)):
            # Sorted rows pull θ to and fro, so the last epochs must each move it little.
            calm = epochs / (8 * rate * stiffness.largest * per_epoch)
            calm = namespace(calm).minimum(calm, 1)
        if moments is not None:
            reach = (1 + calm) / 4 * rate * moments.curvature(task.objective.loss)
            if task.objective.loss is POISSON:  # its curvature gathers in the rows of high count
                reach /= 16
            work = epochs * count * (len(task.free) * len(moments.offset) + 64)
            epochs *= defaults.lengthening(moments, reach * epochs * per_epoch, work)
    steps = epochs * per_epoch
    if steps > (most := np.iinfo(jax.dtypes.canonicalize_dtype(int)).max // 2):
        raise ValueError(f"epochs={epochs:,} makes {steps:,} steps, above the limit of {most:,}")
    all_schedules = (schedules.constant(), schedules.linear_decay(steps, calm), *numbers.schedules)
    eval_every = min(settings.eval_every or per_epoch, steps)
    return replace(
        task, schedules=all_schedules, steps=steps, eval_every=eval_every, batch_size=size
    )


def _check_history(plans: list[Task], lanes: int, parameters: int) -> None:
    evaluations, lanes = max(plan.evaluations for plan in plans), lanes * len(plans)
    if evaluations * lanes * (parameters + 4) > MOST_HISTORY:
        raise ValueError(
            f"a history of {evaluations:,} evaluations of {parameters:,} parameters in {lanes:,} "
            f"lane{'s' * (lanes > 1)} is above the limit of {MOST_HISTORY:,} numbers; "
            "raise eval_every or lower epochs"
        )


def _retried(run: Callable[[list[Group]], list[Outcome]], group: Group, first: Outcome) -> Outcome:
    """A derived rate is sure to be stable only for a bounded curvature; else it may be lowered."""
    (task, lanes), xp = group, namespace(first.verdict.status)

    def too_fast(outcome: Outcome) -> Array:
        return (outcome.verdict.status == Status.DIVERGED) & (lanes.schedule == DERIVED)

    def retry(state: tuple[Outcome, Array, Array]) -> tuple[Outcome, Array, Array]:
        rate = xp.where(too_fast(state[0]), state[1] / 8, state[1])
        return run([Group(task, lanes._replace(rate=rate))])[0], rate, state[2] + 1

    return loop.repeat(
        retry, (first, lanes.rate, 0), lambda s: too_fast(s[0]).any() & (s[2] < RETRIES)
    )[0]
