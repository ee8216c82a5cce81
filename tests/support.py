"""Seeded problems, reference data and independent answers, shared by the tests."""

import contextlib
import functools
import re
from collections import Counter

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import linear_model

close = functools.partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-11)

LOSSES = ["squared_error", "log_loss", "softmax", "poisson"]

NIST = {
    "Norris": {},
    "Pontius": {"degree": 2},
    "NoInt1": {"intercept": False},
    "NoInt2": {"intercept": False},
    "Filip": {"degree": 10},
    "Longley": {},
    **{f"Wampler{i}": {"degree": 5} for i in range(1, 6)},
}

REAL = {  # file: target, and the columns that give it away or are not features
    "housing": ("median_house_value", []),
    "default": ("balance", []),
    "penguins": ("body_mass_g", []),
    "winequality-red": ("quality", []),
    "bike-hour": ("cnt", ["casual", "registered", "dteday"]),
}


def problem(loss="squared_error", m=200, n=4, seed=0, units=True):
    """Correlated features, in mixed units and with offsets, and a noisy target."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(m, n)) + 0.5 * rng.normal(size=(m, 1))
    output = Z @ rng.normal(size=(n, 3)) / np.sqrt(n)
    y = {
        "squared_error": lambda: 3 + output[:, 0] + rng.normal(size=m),
        "log_loss": lambda: (output[:, 0] + rng.logistic(size=m) > 0).astype(int),
        "softmax": lambda: (output + rng.gumbel(size=(m, 3))).argmax(axis=1),
        "poisson": lambda: rng.poisson(np.exp(1 + output[:, 0] / 2)).astype(float),
    }[loss]()
    return (Z + rng.normal(size=n) * 3) * 10.0 ** rng.integers(-3, 4, n) if units else Z, y


def reference_output(loss, X, y, alpha=0.0, l1_ratio=0.0, weight=None, standardize=True, at=None):
    """The linear output of scikit-learn's or statsmodels' fit of the same objective."""
    weight = np.ones(len(X)) if weight is None else weight
    mean = np.average(X, axis=0, weights=weight)
    scale = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weight)) if standardize else 1
    Z, at, total = (X - mean) / scale, ((X if at is None else at) - mean) / scale, weight.sum()
    if loss == "poisson" and not alpha:
        glm = sm.GLM(y, sm.add_constant(Z), sm.families.Poisson(), var_weights=weight)
        return np.c_[np.ones(len(at)), at] @ glm.fit(tol=1e-14).params
    if loss == "poisson" and l1_ratio:
        peer = pytest.importorskip("glum").GeneralizedLinearRegressor(
            family="poisson", alpha=alpha, l1_ratio=l1_ratio, gradient_tol=1e-11
        )
    elif loss == "poisson":
        peer = linear_model.PoissonRegressor(alpha=alpha, solver="newton-cholesky", tol=1e-13)
    elif loss == "squared_error" and l1_ratio:
        peer = linear_model.ElasticNet(alpha / 2, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6)
    elif loss == "squared_error":
        peer = linear_model.Ridge(total * alpha / 2, solver="svd")
    else:
        solver = "saga" if l1_ratio else "newton-cholesky" if Z.shape[1] < 200 else "newton-cg"
        peer = linear_model.LogisticRegression(
            alpha=total * alpha,
            l1_ratio=l1_ratio,
            solver=solver,
            tol=1e-13,
            max_iter=10**5,
            random_state=0,
        )
    peer.fit(Z, y, sample_weight=weight)
    output = at @ peer.coef_.T + peer.intercept_
    if loss == "softmax":
        return output - peer.intercept_.mean()
    return output[:, 0] if loss == "log_loss" else output


def nist(folder, name):
    """X, y, the certified coefficients and their standard errors."""
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    certified = [line.split()[1:] for line in lines[:60] if re.match(r"\s+B\d+\s", line)]
    table = np.loadtxt(lines[60:])
    return table[:, 1:], table[:, 0], *np.array(certified, float).T


def digits(found, certified):
    """NIST's log relative error, of the worst entry."""
    error = abs(found - certified) / np.where(certified == 0, 1, abs(certified))
    return -np.log10(max(error.max(), 1e-15))


def nist_digits(model, name, certified):
    found = np.r_[model.intercept, model.coef] if NIST[name].get("intercept", True) else model.coef
    return digits(found, certified)


def real_table(folder, name):
    return pd.read_csv(folder / "real" / f"{name}.csv", sep=";" if "wine" in name else ",")


def real_arrays(folder, name):
    target, dropped = REAL[name]
    table = real_table(folder, name).drop(columns=dropped).select_dtypes("number").dropna()
    return table.drop(columns=target).to_numpy(float), table[target].to_numpy(float)


@contextlib.contextmanager
def compilations():
    """Counts the programs compiled within, by name."""
    counts = Counter()

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            counts[details.get("fun_name")] += 1

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield counts
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
