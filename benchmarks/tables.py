"""Dataframes and standard errors."""

import glum
import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import jaxreg
from benchmarks import problems
from benchmarks.harness import TOLERANCES, Contest, case

ROWS = 10**6


def numeric(make_table):
    X, y = problems.data("squared_error", ROWS, 20)
    table = make_table({f"x{j}": column.copy() for j, column in enumerate(X.T)})
    peers = {"jaxreg on the array": lambda: jaxreg.fit(X, y)}
    return Contest(lambda: jaxreg.fit(table, y), peers, problems.excess("squared_error", X, y, 0))


def with_text(peer, alpha=1e-3):
    X, y = problems.data("squared_error", ROWS, 10)
    table, rng = pd.DataFrame(X).add_prefix("x"), np.random.default_rng(2)
    text = {f"t{levels}": levels for levels in (5, 15, 30, 50, 100)}
    for name, levels in text.items():
        codes = rng.integers(levels, size=ROWS)
        table[name] = pd.array([f"level {i:03}" for i in range(levels)], "str")[codes]
        y += rng.normal(size=levels)[codes]

    def encoder():
        return make_column_transformer(("passthrough", slice(10)), (OneHotEncoder(), [*text]))

    def by_scikit_learn(tol):
        return lambda: make_pipeline(encoder(), Ridge(ROWS * alpha / 2, tol=tol)).fit(table, y)[-1]

    def by_glum():
        regressor = glum.GeneralizedLinearRegressor(alpha=alpha / 2, l1_ratio=0)
        return regressor.fit(table.astype(dict.fromkeys(text, "category")), y)

    return Contest(
        lambda: jaxreg.fit(table, y, alpha=alpha, standardize=False),
        {peer: by_glum if peer == "glum" else [*map(by_scikit_learn, TOLERANCES[1:])]},
        problems.excess("squared_error", encoder().fit_transform(table), y, alpha),
    )


def inference(loss, X, y, prepare=lambda X: X):
    given = prepare(X)
    design = sm.add_constant(X.toarray() if hasattr(X, "toarray") else X.astype(float))
    kind = {"squared_error": sm.OLS, "log_loss": sm.Logit, "poisson": sm.Poisson}[loss]

    def ours():
        return jaxreg.summary(jaxreg.fit(given, y, loss=loss), given, y, robust=False).stderr

    def peer():
        return kind(y, design).fit(disp=False).bse

    expected = peer()
    return Contest(
        ours,
        {f"statsmodels {kind.__name__}": peer},
        lambda found: abs(found / expected - 1).max(),
        1e-4,
    )


GROUP = "Tables of 1,000,000 rows"
case(GROUP, "20 numeric columns in pandas", 1 / 1.5, numeric, pd.DataFrame)
case(GROUP, "20 numeric columns in Polars", 1 / 1.5, numeric, pl.DataFrame)
case(GROUP, "10 numeric and 5 text columns", 2, with_text, "OneHotEncoder and Ridge")
case(GROUP, "10 numeric and 5 text columns, beside glum", 1, with_text, "glum")
case(
    GROUP,
    "fit and summary, 20 columns",
    5,
    lambda: inference("squared_error", *problems.data("squared_error", ROWS, 20)),
)
