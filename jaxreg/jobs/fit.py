"""`fit` and `path`: the exact minimiser, for one alpha or for many."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from jaxreg.arrays import Array, pick
from jaxreg.exact import implicit, solve
from jaxreg.exact.solution import Solution
from jaxreg.inputs import arguments, door, survey
from jaxreg.inputs.data import Data
from jaxreg.inputs.door import Call
from jaxreg.inputs.survey import Request
from jaxreg.jobs import assemble, errors
from jaxreg.model.losses import LossLike
from jaxreg.model.model import Model
from jaxreg.model.status import Status
from jaxreg.rows.mesh import transformed
from jaxreg.rows.penalty import Penalty

MOST_PATH_ENTRIES = 2**27


def fit(
    X: Any,
    y: Any = None,
    *,
    loss: LossLike = "squared_error",
    alpha: ArrayLike = 0.0,
    l1_ratio: ArrayLike = 0.0,
    degree: int = 1,
    standardize: bool = True,
    intercept: bool = True,
    sample_weight: Any = None,
    categorical: Sequence[str] = (),
    classes: Any = None,
    init: Model | None = None,
    progress: bool | None = None,
) -> Model:
    """The model that minimises the weighted mean loss plus the penalty.

        Σ wᵢ·loss(xᵢ·θ + b, yᵢ) / Σ wᵢ  +  alpha·(l1_ratio·‖θ‖₁ + (1 − l1_ratio)·‖θ‖²/2)

    The method is chosen from the loss and the shape. Where the minimiser is not unique, the
    answer is the θ of least norm. It works under `jit`, `vmap` and `grad`.

    Args:
        X: rows by features: an array, nested list, sparse matrix, table or `stream`. 1-d means
            one feature.
        y: `(m,)`, `(m, k)` for k independent targets, class labels, or a column name of `X`.
        loss: `"squared_error"`, `"log_loss"`, `"softmax"`, `"poisson"`, or a differentiable
            function `(output, target) -> loss per row`.
        alpha: the strength of the penalty. The intercept is never penalised.
        l1_ratio: 0 is ridge, 1 is lasso.
        degree: all monomials of the numeric features up to this degree.
        standardize: whether the penalised θ belongs to features of mean 0 and deviation 1, so
            that no prediction depends on units. `coef` is in the user's units either way.
        intercept: `False` fixes b = 0.
        sample_weight: wᵢ ≥ 0, or a column name. A row of weight 0 is ignored.
        categorical: names of table columns to treat as categories.
        classes: the labels, where the data may lack one or are traced.
        init: a model to start an iterative method from.
        progress: `None` shows a bar in a terminal or notebook after the first second.

    Raises:
        ValueError: for bad input.
        FitError: if there is no minimiser or it was not reached. Under a transformation the
            coefficients are NaN instead, and `status` says why.

    >>> model = jaxreg.fit([[1e7, 1], [2e7, 0], [3e7, 0], [4e7, 1]], [8, 4, 5, 11])
    >>> model
    Model: squared_error, alpha 0, rank 2, OK
    term        coef
    intercept      2
    x0         1e-07
    x1             5
    """
    alpha = arguments.amount("alpha", alpha)
    asked = survey.request(loss, degree, standardize, intercept, categorical, classes, alpha)
    return _run(X, y, sample_weight, asked, alpha, l1_ratio, init, progress)


def path(
    X: Any,
    y: Any = None,
    *,
    alphas: Any,
    loss: LossLike = "squared_error",
    l1_ratio: ArrayLike = 0.0,
    degree: int = 1,
    standardize: bool = True,
    intercept: bool = True,
    sample_weight: Any = None,
    categorical: Sequence[str] = (),
    classes: Any = None,
    init: Model | None = None,
    progress: bool | None = None,
) -> Model:
    """`fit` for each of `alphas`, stacked in their order. The other arguments are `fit`'s.

    >>> models = jaxreg.path([-1, 0, 1], [8, 10, 12], alphas=[0, 1, 2])
    >>> models.coef.round(3).tolist()
    [[2.0], [1.333], [1.0]]
    >>> jaxreg.predict(models[2], [1]).round(3)
    array([11.])
    """
    alphas = arguments.amount("alphas", alphas, ndim=1)
    asked = survey.request(loss, degree, standardize, intercept, categorical, classes, alphas)
    return _run(X, y, sample_weight, asked, alphas, l1_ratio, init, progress)


def _run(
    X: Any,
    y: Any,
    weight: Any,
    asked: Request,
    alpha: Array,
    l1_ratio: Any,
    init: Model | None,
    progress: bool | None,
) -> Model:
    l1_ratio = arguments.amount("l1_ratio", l1_ratio, 1)
    with door.enter(X, y, progress) as call:
        data = call.learn(X, y, weight, asked, centre=may_centre(asked))
        spec = assemble.spec(data, asked, asked.penalised and not arguments.is_zero(l1_ratio))
        check_path_size(data, alpha.size)
        penalty = Penalty(alpha.reshape(-1).astype(call.dtype), l1_ratio.astype(call.dtype))
        start = None if init is None else solve.Start(*assemble.start(data, init))
        if call.traced:
            solution = transformed(implicit.solution, data.rows, spec, penalty, start)
        else:
            solution = solve.solve(data.rows, spec, penalty, start)
        return report(call, data, solution, alpha)


def may_centre(asked: Request) -> bool:
    return asked.intercept and (asked.standardize or asked.degree == 1)


def check_path_size(data: Data, alphas: int) -> None:
    size = (data.schema.layout.terms + 1) * data.schema.outputs
    if alphas * size > MOST_PATH_ENTRIES:
        raise ValueError(
            f"{alphas:,} alphas of {size:,} parameters each are above the limit of "
            f"{MOST_PATH_ENTRIES:,} numbers; use fewer alphas"
        )


def report(call: Call, data: Data, solution: Solution, alpha: Array) -> Model:
    """The model, stacked if `alpha` is; or the reason why there is none."""
    features, theta, status, rank, escape, raw = solution
    if not call.traced and (status == Status.BAD_INPUT).any():
        data.raise_fault()
    if not alpha.ndim:
        theta, status, rank, raw = pick((theta, status, rank, raw), 0)
    model = assemble.model(call, data, features, theta, status, rank, alpha, raw)
    if not call.traced and status.any():
        index = int(np.argmax(solution.status != Status.OK))
        failed = call.deliver(pick(model, index) if alpha.ndim else model)
        raise errors.exact_failure(failed, None if escape is None else escape[index])
    return call.deliver(model)
