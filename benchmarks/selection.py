"""`cross_validate`. Both sides search one grid, and must end at the exact fit of their choice."""

import numpy as np
from sklearn.linear_model import LassoCV, LogisticRegressionCV, RidgeCV

import jaxreg
from benchmarks import problems
from benchmarks.harness import TOLERANCES, Contest, case


def contest(loss, X, y, alphas, folds, l1_ratio=0.0, weight=None, prepare=lambda X: X):
    total, given = len(y) if weight is None else weight.sum(), prepare(X)
    options = {"loss": loss, "l1_ratio": l1_ratio, "standardize": False, "sample_weight": weight}

    def fit(estimator, chosen):
        return lambda: (chosen(estimator.fit(given, y, sample_weight=weight)), estimator)

    def ours():
        cv = jaxreg.cross_validate(given, y, alphas=alphas, folds=folds, **options)
        return float(cv.alpha), cv.model

    def error(result):
        alpha, fitted = result
        found, least = (
            problems.objective(loss, X, y, alpha, one, l1_ratio, weight)
            for one in (fitted, jaxreg.fit(X, y, alpha=alpha, **options))
        )
        return abs(found / least - 1)

    if l1_ratio:
        lassos = (LassoCV(alphas=alphas / 2, cv=folds, tol=tol) for tol in TOLERANCES)
        peers = {"LassoCV": [fit(lasso, lambda cv: 2 * cv.alpha_) for lasso in lassos]}
    elif loss == "squared_error":  # its leave-one-out is much quicker than its 5 folds
        peers = {"RidgeCV": fit(RidgeCV(alphas * total / 2), lambda cv: 2 * cv.alpha_ / total)}
    else:
        shared = {
            "alphas": total * alphas[::-1],
            "cv": folds,
            "scoring": "neg_log_loss",
            "max_iter": 3000,
        }
        peers = {
            f"LogisticRegressionCV {solver}": [
                fit(
                    LogisticRegressionCV(solver=solver, tol=tol, **shared),
                    lambda cv: cv.alpha_ / total,
                )
                for tol in TOLERANCES
            ]
            for solver in ("lbfgs", "newton-cholesky")
        }
    return Contest(ours, peers, error)


def on_plain_data(loss, count, folds, l1_ratio=0.0):
    X, y = problems.data(loss, 100_000, 50)
    return contest(loss, X, y, np.geomspace(1e-5, 1, count), folds, l1_ratio)


GROUP = "Cross-validation on 100,000 × 50"
case(GROUP, "ridge, 50 alphas, 5 folds", 20, on_plain_data, "squared_error", 50, 5)
case(GROUP, "ridge, 50 alphas, leave-one-out", 4, on_plain_data, "squared_error", 50, "loo")
case(GROUP, "lasso, 100 alphas, 5 folds", 5, on_plain_data, "squared_error", 100, 5, 1.0)
case(GROUP, "logistic, 10 alphas, 5 folds", 3, on_plain_data, "log_loss", 10, 5)
