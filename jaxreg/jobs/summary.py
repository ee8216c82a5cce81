"""`summary`: standard errors, tests and intervals."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import epsilon, tracing
from jaxreg.exact import covariance, solve
from jaxreg.exact.covariance import Curvature, Inverse
from jaxreg.inputs import arguments, door, precision
from jaxreg.inputs.data import Data
from jaxreg.jobs import assemble
from jaxreg.jobs.predict import check_model, explain
from jaxreg.model.display import Table, Tabular
from jaxreg.model.losses import LOG_LOSS, LOSSES, POISSON, SQUARED_ERROR
from jaxreg.model.model import Model
from jaxreg.rows.moments import Spec


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Tabular):
    """What `summary` returns: NumPy arrays with one entry per name, the intercept first.

    `statistic` is t with `df` degrees of freedom for squared error, and z otherwise. `lower` and
    `upper` bound the interval at `level`, and `robust` says whether the errors are HC1.

    >>> x, y = [0, 1, 2, 3], [0, 1, 1, 4]
    >>> jaxreg.summary(jaxreg.fit(x, y), x, y).p_value.round(4)
    array([0.7418, 0.1056])
    """

    names: tuple[str, ...]
    coef: np.ndarray
    stderr: np.ndarray
    statistic: np.ndarray
    p_value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    loss: str
    robust: bool
    level: float
    rows: int
    df: int

    def _table(self) -> Table:
        errors = "robust (HC1)" if self.robust else "plain"
        columns = {
            "term": self.names,
            "coef": self.coef,
            "stderr": self.stderr,
            "t" if self.loss == SQUARED_ERROR.name else "z": [f"{s:.2f}" for s in self.statistic],
            "p": [f"{p:.3g}" for p in self.p_value],
            f"lower {self.level * 100:g}%": self.lower,
            f"upper {self.level * 100:g}%": self.upper,
        }
        title = f"Summary: {self.loss}, {self.rows:,} rows, {errors} standard errors"
        return Table(title, [*columns.items()], most_rows=200)


def summary(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    robust: bool | None = None,
    level: float = 0.95,
    progress: bool | None = None,
) -> Summary:
    """Standard errors, statistics, p-values and intervals, as R's `lm` and `glm` compute them.

    The model must be the unpenalised fit of one target to these data and weights, with
    `"squared_error"`, `"log_loss"` or `"poisson"`. Coefficients that the data cannot tell apart
    get NaN.

    Args:
        robust: `True` is HC1. `None` chooses it for Poisson, and for `"log_loss"` with fractional
            weights, where the plain errors are usually far too small.
        level: of the intervals.

    >>> x, y = [0, 1, 2, 3], [0, 1, 1, 4]
    >>> jaxreg.summary(jaxreg.fit(x, y), x, y)
    Summary: squared_error, 4 rows, plain standard errors
    term       coef    stderr      t      p  lower 95%  upper 95%
    intercept  -0.3  0.793725  -0.38  0.742   -3.71512    3.11512
    x0          1.2  0.424264   2.83  0.106  -0.625461    3.02546
    """
    from scipy import special

    model = _checked(model)
    robust = None if robust is None else arguments.flag("robust", robust)
    if not 0 < arguments.amount("level", level) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level}")
    schema, loss = model.schema, model.schema.resolved_loss()
    with door.enter(X, y, progress) as call:
        data = call.read(schema, X, y, sample_weight, centre=schema.intercept)
        inner = model.features.inner
        standardized = inner is None or bool(inner.shift.any() or (inner.scale != 1).any())
        spec = Spec(
            loss, schema.layout, standardized, schema.intercept, False, data.storage_epsilon
        )
        at = (data.rows, spec, *data.place(model))
        found = covariance.curvature(*at)
        if not found.moments.valid:
            explain(data, model)
        inverse = covariance.invert(*at, found.moments)
        _check_minimiser(model, data, at[3], at[2], found, inverse)

        rows = int(found.moments.rows)
        df = rows - inverse.rank
        if robust is None:
            robust = loss is POISSON or (loss is LOG_LOSS and found.fractional_weights)
        features = assemble.restore(call, data, found.moments.features, at[3])[0]
        factor = features.convert(inverse.factor.astype(np.float64))
        if robust:
            meat = covariance.sandwich(*at, found.moments.features, inverse.factor)
            variance = ((factor @ meat) * factor).sum(axis=1) * (rows / df if df else np.nan)
        else:
            # Squared error is the negative log-likelihood times 2σ².
            dispersion = 2 * found.total.value / (df or np.nan) if loss is SQUARED_ERROR else 1
            variance = (factor**2).sum(axis=1) * dispersion

        unknown = np.where(covariance.undetermined(found.moments, inverse.null), np.nan, 1)
        order = np.roll(np.arange(len(unknown)), 1)[not schema.intercept :]
        coef = (np.append(model.coef, model.intercept) * unknown)[order]
        stderr = (np.sqrt(np.maximum(variance, 0)) * unknown)[order]
        statistic, tail = coef / stderr, (1 + float(level)) / 2
        if loss is SQUARED_ERROR:
            p_value, reach = 2 * special.stdtr(df, -abs(statistic)), special.stdtrit(df, tail)
        else:
            p_value, reach = 2 * special.ndtr(-abs(statistic)), special.ndtri(tail)
        names = ("intercept",) * schema.intercept + model.feature_names
        interval = (coef - reach * stderr, coef + reach * stderr)
        return Summary(
            names,
            coef,
            stderr,
            statistic,
            p_value,
            *interval,
            loss.name,
            robust,
            float(level),
            rows,
            df,
        )


def _checked(model: Model) -> Model:
    check_model(model)
    if tracing():
        raise ValueError("summary cannot run under jit, vmap or grad; call it on their result")
    schema, model = model.schema, jax.tree.map(np.asarray, model)
    if model.status.ndim:
        raise ValueError("summary takes one model, not a stack; pick one with models[i]")
    if schema.loss not in LOSSES or schema.resolved_loss().coupled:
        name = schema.loss if schema.loss in LOSSES else "a custom loss"
        problem, remedy = name, "bootstrap the fit instead"
    elif model.alpha > 0:
        problem, remedy = f"a penalty (alpha={model.alpha:g})", "fit with alpha=0"
    elif schema.outputs > 1:
        problem, remedy = "several targets", "fit one at a time"
    elif schema.layout.terms > solve.MOST_FOR_GRAM:
        problem, remedy = f"more than {solve.MOST_FOR_GRAM:,} terms", "use fewer"
    else:
        return model
    raise ValueError(f"summary has no standard errors for {problem}; {remedy}")


def _check_minimiser(
    model: Model, data: Data, theta: np.ndarray, features: Any, found: Curvature, inverse: Inverse
) -> None:
    """A Newton step from the minimiser moves the outputs by no more than rounding."""
    weight = found.moments.weight
    directions = found.moments.features.convert(inverse.factor, features)
    step = np.linalg.norm(directions.T @ found.total.gradient) / np.sqrt(weight)
    narrow = max(epsilon(model.theta), epsilon(theta)) > 1e-10 or not precision.has_float64()
    relative, rounding = (1e-3, 1e-5) if narrow else (max(1e-7, 100 * data.storage_epsilon), 1e-11)
    noise = np.sqrt(abs(found.total.value) / weight)
    if not step <= relative * noise + max(rounding, data.storage_epsilon) * abs(theta).sum():
        raise ValueError(
            "this model is not the minimiser for these data and weights, so the standard errors "
            "would be wrong; pass the X, y and sample_weight that were given to fit"
        )
