"""What `train` and `sweep` share: checking their arguments, and building the runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from jaxreg.arrays import Array, is_tracer, namespace, pick
from jaxreg.descent import solve, update
from jaxreg.descent.sampling import SAMPLINGS
from jaxreg.descent.solve import CONSTANT, DERIVED, FIRST_GIVEN, Numbers, Result, Settings
from jaxreg.descent.task import Lanes
from jaxreg.inputs import arguments
from jaxreg.inputs.data import Data
from jaxreg.inputs.door import Call
from jaxreg.inputs.survey import Request
from jaxreg.jobs import assemble, holdout
from jaxreg.jobs.run import History, Run
from jaxreg.model.model import Model
from jaxreg.model.status import Status
from jaxreg.rows.mesh import transformed

MOST_LANES = 100_000


class Grid(NamedTuple):
    """The axes. A rate is a number, a schedule or None; all may come as one array."""

    batch_sizes: tuple[int | None, ...]
    rates: Any
    alphas: Array


class Options(NamedTuple):
    """The arguments that all lanes share, as the user gave them."""

    epochs: Any
    optimizer: Any
    sampling: Any
    init: Any
    key: Any
    validation: Any
    patience: Any
    eval_every: Any
    tol: Any


class _Finished(NamedTuple):
    """A transformation that has its rate already."""

    optimizer: optax.GradientTransformation

    def __call__(self, rate: Array) -> optax.GradientTransformation:
        return self.optimizer


def grid(batch_sizes: Sequence[Any], rates: Any, alphas: Array) -> Grid:
    lanes = len(batch_sizes) * len(rates) * len(alphas)
    for name, axis in (("batch_size", batch_sizes), ("learning_rate", rates)):
        if len(axis) == 0:
            raise ValueError(f"{name} is an empty axis; give at least one value")
    if lanes > MOST_LANES:
        raise ValueError(
            f"the grid has {lanes:,} lanes, above the limit of {MOST_LANES:,}; use shorter axes"
        )
    sizes = tuple(_count("batch_size", size, 1) for size in batch_sizes)
    if isinstance(rates, list | tuple) and any(rate is None or callable(rate) for rate in rates):
        return Grid(sizes, tuple(map(_rate, rates)), alphas)
    return Grid(sizes, 1.0 * arguments.amount("learning_rate", rates, ndim=1), alphas)


def runs(
    call: Call,
    data: Data,
    asked: Request,
    axes: Grid,
    options: Options,
    devices: Sequence[Any] = (),
) -> tuple[Run, Array]:
    """The stack of all lanes, still on the host if the call is concrete; and each one's score."""
    lanes, schedules = _lanes(call, axes)
    optimizer, derives = options.optimizer, bool((lanes.schedule == DERIVED).any())
    if isinstance(optimizer, optax.GradientTransformation):
        if not (lanes.schedule == DERIVED).all():
            raise ValueError(
                "optimizer is finished and has its rate, so leave out learning_rate; or pass a "
                "function of the rate, such as optimizer=optax.adam"
            )
        optimizer, derives = _Finished(optimizer), False
    elif not callable(optimizer):
        raise ValueError(f"optimizer must come from optax, such as optax.adam, not {optimizer!r}")
    settings = Settings(
        spec=assemble.spec(data, asked),
        batch_sizes=axes.batch_sizes,
        epochs=_count("epochs", options.epochs, 1),
        eval_every=_count("eval_every", options.eval_every, 1),
        patience=_count("patience", options.patience, 0),
        sampling=arguments.choice("sampling", options.sampling, SAMPLINGS),
        optimizer=optimizer,
        derives_rate=derives,
    )
    key = arguments.key(options.key)
    tol = arguments.amount("tol", 0.0 if options.tol is None else options.tol).astype(call.dtype)
    numbers = Numbers(lanes, schedules, key, tol, _start(data, options.init))
    split = holdout.split(call, data, options.validation, key)
    if call.traced:
        result = transformed(solve.solve, split.rows, settings, numbers)
    else:
        try:
            result = solve.solve(split.rows, settings, numbers, devices)
        except solve.BadDataError as error:
            split.raise_fault(error.args[0])
    return _assemble(call, data, result, lanes, isinstance(optimizer, _Finished))


def _count(name: str, value: Any, least: int) -> int | None:
    return None if value is None else arguments.whole_number(name, value, least)


def _rate(rate: Any) -> Any:
    return rate if rate is None or callable(rate) else 1.0 * arguments.amount("learning_rate", rate)


def _lanes(call: Call, axes: Grid) -> tuple[Lanes, tuple[Any, ...]]:
    """The lanes of one batch size, and the user's schedules."""
    rates, schedules, which = axes.rates, [], np.full(len(axes.rates), CONSTANT)
    if isinstance(rates, tuple):
        for index, rate in enumerate(rates):
            if callable(rate):
                if not is_tracer(first := rate(0)):
                    arguments.amount("learning_rate at step 0", first)
                which[index] = FIRST_GIVEN + len(schedules)
                schedules.append(update.as_pytree(rate))
            elif rate is None:
                which[index] = DERIVED
        factors = [
            rate if kind == CONSTANT else 1.0 for rate, kind in zip(rates, which, strict=True)
        ]
        rates = namespace(*factors).asarray(factors)
    rate, alpha = np.indices((len(rates), len(axes.alphas))).reshape(2, -1)
    lanes = Lanes(
        axes.alphas[alpha].astype(call.dtype), rates[rate].astype(call.dtype), which[rate]
    )
    return lanes, tuple(schedules)


def _start(data: Data, init: Any) -> tuple[Any, Array] | None:
    if isinstance(init, Model):
        return assemble.start(data, init)
    if not isinstance(init, str) or init not in ("random", "zeros"):
        raise ValueError(f'init must be "random", "zeros" or a Model, not {init!r}')
    if init == "random":
        return None
    theta = np.zeros((data.schema.layout.terms + 1, data.schema.outputs), data.rows.dtype)
    theta[-1] -= 0 if data.origin.y is None else data.origin.y
    return None, theta


def _assemble(
    call: Call, data: Data, result: Result, lanes: Lanes, rate_unknown: bool
) -> tuple[Run, Array]:
    features, (verdict, log), valid = result
    xp = namespace(verdict.status)
    lanes = pick(lanes, np.arange(len(verdict.status)) % len(lanes.alpha))
    allowed = valid.all() & (lanes.alpha >= 0) & (lanes.rate >= 0)
    status = xp.where(
        allowed & xp.isfinite(lanes.alpha + lanes.rate), verdict.status, Status.BAD_INPUT
    )
    model = assemble.model(call, data, features, verdict.theta, status, 0 * status - 1, lanes.alpha)

    log = jax.tree.map(lambda values: values.swapaxes(0, 1), log)
    restored, thetas = assemble.restore(call, data, features, log.theta)
    raw = restored.convert(thetas)
    coef, intercept = assemble.coefficients(data.schema, raw - assemble.idle_level(data, raw))
    rate = np.nan * log.learning_rate if rate_unknown else log.learning_rate
    history = History(log.step, log.train_loss, log.validation_loss, rate, coef, intercept)
    score = xp.where((status == Status.OK) & ~xp.isnan(verdict.score), verdict.score, xp.inf)
    return Run(model, history, verdict.steps, verdict.gradient_norm), score
