"""Large arrays are read in place, in long chunks, with their two ends copied."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxreg
from tests.support import close, problem, reference_output

ROWS = 530_001
HOLDERS = {
    "C order": lambda X: X,
    "column order": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(X).astype({0: np.float32}),
    "Polars": pl.DataFrame,
}


@pytest.fixture(scope="module")
def data():
    """The rows at the ends weigh the most, so that losing or repeating one would show."""
    X, y = problem(m=ROWS)
    X[:, 0] = X[:, 0].astype(np.float32)
    weight = np.ones(ROWS)
    weight[:70] = weight[-70:] = 1e4
    return X, y, weight


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_row_counts_once(data, holder):
    X, y, weight = data
    model = jaxreg.fit(HOLDERS[holder](X), y, sample_weight=weight)
    close(jaxreg.predict(model, X), reference_output("squared_error", X, y, weight=weight))


@pytest.mark.parametrize("holder", ["C order", "Polars"])
def test_folds_take_their_own_rows(data, holder):
    X, y, _ = data
    folds = np.arange(ROWS) % 2
    cv = jaxreg.cross_validate(HOLDERS[holder](X), y, folds=folds, alphas=0)
    expected = reference_output("squared_error", X[1::2], y[1::2], at=X[::2])
    close(cv.predictions[::2], expected)
    close(cv.fold_loss[0], np.mean((expected - y[::2]) ** 2))


@pytest.mark.parametrize("row", [0, 64, ROWS - 65, ROWS - 1])
def test_nan_is_found_at_every_edge(data, row):
    X = data[0].copy()
    X[row, -1] = np.nan
    with pytest.raises(ValueError, match=f"column 3, first in row {row};"):
        jaxreg.fit(X, data[1], sample_weight=data[2])
