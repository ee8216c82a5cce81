"""`train` and `sweep`: gradient descent, for one setting or a grid of them."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import ArrayLike

from jaxreg.arrays import is_tracer, pick
from jaxreg.descent import update
from jaxreg.inputs import arguments, door, survey
from jaxreg.inputs.stream import Stream
from jaxreg.jobs import descend, errors
from jaxreg.jobs.run import Run, Sweep
from jaxreg.model.losses import LossLike
from jaxreg.model.model import Model


def train(
    X: Any,
    y: Any = None,
    *,
    batch_size: int | None = 32,
    epochs: int | None = None,
    learning_rate: ArrayLike | optax.Schedule | None = None,
    optimizer: Any = optax.sgd,
    sampling: str = "shuffle",
    init: str | Model = "random",
    key: Any = None,
    validation: Any = None,
    patience: int | None = 10,
    eval_every: int | None = None,
    tol: ArrayLike | None = None,
    loss: LossLike = "squared_error",
    alpha: ArrayLike = 0.0,
    degree: int = 1,
    standardize: bool = True,
    intercept: bool = True,
    sample_weight: Any = None,
    categorical: Sequence[str] = (),
    classes: Any = None,
    progress: bool | None = None,
) -> Run:
    """Gradient descent, θ ← θ − η·∇J, on the objective of `fit`, whose arguments follow `tol`.

    Args:
        batch_size: rows per step. `None` is batch gradient descent, and 1 is stochastic.
        epochs: passes over the data. `None` is at least 30 epochs and 3,000 steps; outside a
            transformation, more if the correlations of the features call for it.
        learning_rate: a number, or an optax schedule of the step count. `None` derives a stable,
            decaying rate from the data.
        optimizer: a function of the rate, such as `optax.adam`, or a finished transformation.
        sampling: `"shuffle"` for a new order each epoch, `"replace"` for independent draws, or
            `"ordered"`.
        init: `"random"`, `"zeros"`, or a `Model` to go on from.
        key: a JAX key. `None` is key 0.
        validation: `(X, y)`, `(X, y, weights)`, a stream, or a fraction to hold out. The model
            returned is then the best one evaluated.
        patience: with `validation`, stop once more than this many evaluations in a row bring no
            improvement. `None` never stops.
        eval_every: steps between evaluations. `None` is one epoch.
        tol: stop at an evaluation where the norm of the whole gradient is below this.

    Raises:
        ValueError: for bad input.
        FitError: if the training loss is not finite, or ends far above where it began. Under a
            transformation the coefficients are NaN instead, and `status` says why.

    >>> run = jaxreg.train([1000, 2000, 3000, 4000], [3, 5, 7, 9])
    >>> run.model.coef.round(6)
    array([0.002])
    """
    for name, value in (("batch_size", batch_size), ("learning_rate", learning_rate)):
        if _is_axis(value):
            raise ValueError(f"{name} must be one value, not {value!r}; for several use sweep")
    alphas = arguments.amount("alpha", alpha)[None]
    axes = descend.grid([batch_size], [learning_rate], alphas)
    asked = survey.request(loss, degree, standardize, intercept, categorical, classes, alphas)
    options = descend.Options(
        epochs, optimizer, sampling, init, key, validation, patience, eval_every, tol
    )
    with door.enter(X, y, progress) as call:
        data = call.learn(X, y, sample_weight, asked, centre=standardize and intercept)
        run = pick(descend.runs(call, data, asked, axes, options)[0], 0)
        failed, run = not call.traced and run.model.status, call.deliver(run)
        if failed:
            raise errors.divergence(run, standardize)
        return run


def sweep(
    X: Any,
    y: Any = None,
    *,
    batch_size: Any = 32,
    epochs: int | None = None,
    learning_rate: Any = None,
    optimizer: Any = optax.sgd,
    sampling: str = "shuffle",
    init: str | Model = "random",
    key: Any = None,
    validation: Any = None,
    patience: int | None = 10,
    eval_every: int | None = None,
    tol: ArrayLike | None = None,
    loss: LossLike = "squared_error",
    alpha: Any = 0.0,
    degree: int = 1,
    standardize: bool = True,
    intercept: bool = True,
    sample_weight: Any = None,
    categorical: Sequence[str] = (),
    classes: Any = None,
    progress: bool | None = None,
) -> Sweep:
    """`train` for every point of a grid, under `vmap`. The arguments are `train`'s.

    A list or array for `batch_size`, `learning_rate` or `alpha` is an axis. The grid is flattened
    in that order, the last axis fastest. Sweeping `alpha` requires `validation`. A lane that
    diverges has loss `inf`, and `FitError` is raised only if all do.

    >>> X, y = np.arange(100.0), np.arange(100.0) % 7
    >>> grid = jaxreg.sweep(X, y, batch_size=[1, 10], learning_rate=[0.001, 0.01, 10], epochs=5)
    >>> [jaxreg.Status(code).name for code in grid.status]
    ['OK', 'OK', 'DIVERGED', 'OK', 'OK', 'DIVERGED']
    """
    if isinstance(X, Stream):
        raise ValueError(
            "sweep needs its rows in memory; call train on the stream for each setting"
        )
    alphas = arguments.amount("alpha", alpha, ndim=1)
    if len(alphas) > 1 and validation is None:
        raise ValueError(
            "sweeping alpha needs validation, since the training loss always prefers the least "
            "alpha; pass validation=0.2 or (X, y)"
        )
    sizes, rates = (value if _is_axis(value) else [value] for value in (batch_size, learning_rate))
    axes = descend.grid(sizes, rates, alphas)
    asked = survey.request(loss, degree, standardize, intercept, categorical, classes, alphas)
    options = descend.Options(
        epochs, optimizer, sampling, init, key, validation, patience, eval_every, tol
    )
    with door.enter(X, y, progress) as call:
        X, devices = _for_every_device(call, X)
        data = call.learn(X, y, sample_weight, asked, centre=standardize and intercept)
        runs, score = descend.runs(call, data, asked, axes, options, devices)
        if not call.traced and runs.model.status.all():
            raise errors.divergence(call.deliver(runs[0]), standardize, lanes=len(score))
        rates, best = axes.rates, score.argmin()
        if call.traced and isinstance(rates, tuple):
            rates = tuple(update.as_pytree(rate) if callable(rate) else rate for rate in rates)
        results = call.deliver((score, runs, best, pick(runs.model, best)))
        return Sweep(*results, rates, alphas, axes.batch_sizes)


def _is_axis(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _for_every_device(call: door.Call, X: Any) -> tuple[Any, list[Any]]:
    """Lanes need no exchange at all if each device that runs some has all the rows."""
    if call.traced or call.collective or is_tracer(X):
        return X, []
    if not isinstance(X, jax.Array):
        return X, jax.local_devices() if jax.config.jax_default_device is None else []
    devices = sorted(X.sharding.addressable_devices, key=lambda device: device.id)
    return (np.asarray(X), devices) if len(devices) > 1 else (X, [])
