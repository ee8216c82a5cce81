"""Seeded data, the objective in NumPy, and the peers set up to minimise it."""

import functools

import glum
import numpy as np
from scipy.special import logsumexp
from sklearn import linear_model

from benchmarks.harness import TOLERANCES

CLASSES = 5


def features(m, n, mixed=False, seed=0):
    """Independent normal columns, or correlated ones in mixed units. Also their standard form."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((m, n))
    if not mixed:
        return Z, Z
    Z += rng.standard_normal((m, 1))
    Z /= np.sqrt(2)
    return (Z + rng.normal(size=n)) * 10 ** rng.uniform(-2, 2, n), Z


def targets(loss, Z, seed=0, k=None):
    rng = np.random.default_rng(seed + 1)
    k = k or (CLASSES if loss == "softmax" else 1)
    output = Z @ rng.normal(size=(Z.shape[1], k)) / np.sqrt(Z.shape[1])
    if loss == "softmax":
        return (output + rng.gumbel(size=output.shape)).argmax(axis=1)
    output = output[:, 0] if k == 1 else output
    if loss == "log_loss":
        return (output + rng.logistic(size=output.shape) > 0).astype(np.int64)
    if loss == "poisson":
        return rng.poisson(np.exp(output / 2)).astype(float)
    return 2 + output + rng.normal(size=output.shape)


def data(loss, m, n, mixed=False, seed=0, k=None):
    X, Z = features(m, n, mixed, seed)
    return X, targets(loss, Z, seed, k)


def parameters(fitted):
    """`(coef, intercept)` of a jaxreg model or a peer, with features on the first axis."""
    if isinstance(fitted, tuple):
        return fitted
    fitted = getattr(fitted, "model", None) or fitted
    if hasattr(fitted, "coef"):
        return np.asarray(fitted.coef, float), np.asarray(fitted.intercept, float)
    coef = np.asarray(fitted.coef_, float).T
    return coef[:, 0] if coef.shape[1:] == (1,) else coef, np.squeeze(fitted.intercept_)


def objective(loss, X, y, alpha, fitted, l1_ratio=0.0, weight=None):
    coef, intercept = parameters(fitted)
    output = X @ coef + intercept
    if loss == "squared_error":
        rows = ((output - y) ** 2).reshape(len(y), -1).sum(axis=1)
    elif loss == "log_loss":
        rows = np.logaddexp(0, output) - y * output
    elif loss == "softmax":
        rows = logsumexp(output, axis=1) - output[np.arange(len(y)), y]
    else:
        rows = y * (np.log(np.maximum(y, 1)) - output) - y + np.exp(output)
    penalty = l1_ratio * abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2
    return np.average(rows, weights=weight) + alpha * penalty


def peers(loss, X, y, alpha, l1_ratio=0.0, weight=None, prepare=lambda X: X):
    """Each peer's fits of the objective with `standardize=False`, at ever tighter tolerances."""
    (m, n), sparse = X.shape, hasattr(X, "tocsr")
    total, small = m if weight is None else weight.sum(), n <= 1000

    def fit(estimator):
        return estimator.fit(prepare(X), y, sample_weight=weight)

    def tightening(kind, tolerance="tol", **options):
        return [functools.partial(fit, kind(**options, **{tolerance: tol})) for tol in TOLERANCES]

    found = {}
    if loss == "squared_error" and l1_ratio:
        options = {"alpha": alpha / 2, "l1_ratio": l1_ratio, "max_iter": 10**5}
        found["ElasticNet"] = tightening(
            linear_model.ElasticNet, precompute=m > n and not sparse, **options
        )
    elif loss == "squared_error" and sparse:
        found["Ridge"] = tightening(linear_model.Ridge, alpha=total * alpha / 2)
    elif loss == "squared_error":
        found["Ridge"] = functools.partial(fit, linear_model.Ridge(total * alpha / 2))
    else:
        kind, options = linear_model.LogisticRegression, {"alpha": total * alpha}
        if loss == "poisson":
            kind, options = linear_model.PoissonRegressor, {"alpha": alpha}
        outputs = len(np.unique(y)) if loss == "softmax" else 1
        for solver in ["newton-cholesky"] * (n * outputs <= 1000) + ["lbfgs"]:
            found[f"{kind.__name__} {solver}"] = tightening(
                kind, solver=solver, max_iter=3000, **options
            )
    if loss != "softmax" and y.ndim == 1 and small:
        family = {"squared_error": "normal", "log_loss": "binomial", "poisson": "poisson"}[loss]
        strength = alpha / 2 if loss == "squared_error" else alpha
        found["glum"] = tightening(
            glum.GeneralizedLinearRegressor,
            "gradient_tol",
            family=family,
            alpha=strength,
            l1_ratio=l1_ratio,
        )
    return found


def excess(loss, X, y, alpha, l1_ratio=0.0, weight=None):
    """A function of a fit: by how much, relatively, its objective exceeds the least yet seen.

    jaxreg is timed first, so a peer that finds a lower value shows that jaxreg fell short.
    """
    least = None

    def error(fitted):
        nonlocal least
        value = objective(loss, X, y, alpha, fitted, l1_ratio, weight)
        least = value if least is None else least
        assert value >= least * (1 - 1e-9), "a peer found a lower objective than jaxreg"
        return value / least - 1

    return error
