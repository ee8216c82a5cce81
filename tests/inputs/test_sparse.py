import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge

import jaxreg
from tests.support import LOSSES, close, problem


def thinned(loss, m, n, density):
    X, y = problem(loss, m, n)
    X *= np.random.default_rng(0).random(X.shape) < density
    X[:, 0], X[:, 1] = 1e9 + np.arange(m) % 5, 0
    return X, y


@pytest.fixture(params=["sparse kernels", "dense chunks"])
def either_route(request, monkeypatch):
    """Matrices as small as these would always be made dense, a chunk at a time."""
    if request.param == "sparse kernels":
        monkeypatch.setattr("jaxreg.rows.packing.is_nearly_dense", lambda X: False)


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((300, 5, 0.5), {"degree": 2, "alpha": 0.1}),
        ((900, 100, 0.03), {"alpha": 0.01}),
        ((900, 40, 0.3), {"alpha": 0.01, "l1_ratio": 1}),
        ((40, 200, 0.1), {"alpha": 0.1}),
        ((900, 600, 0.02), {"alpha": 0.1, "l1_ratio": 0.5}),
        ((4000, 30, 0.03), {}),
    ],
)
def test_equals_dense(loss, shape, options):
    X, y = thinned(loss, *shape)
    options = options | {"loss": loss, "sample_weight": np.arange(len(y)) % 4}
    dense, found = (jaxreg.fit(data, y, **options) for data in (X, sparse.csc_matrix(X)))
    close(
        jaxreg.predict(found, sparse.coo_array(X), raw=True),
        jaxreg.predict(dense, X, raw=True),
        atol=1e-6,
    )


@pytest.mark.usefixtures("either_route")
def test_other_jobs():
    X, y = thinned("squared_error", 900, 100, 0.03)
    for job in (
        lambda X: jaxreg.cross_validate(X, y, alphas=[0.1, 1]).predictions,
        lambda X: jaxreg.cross_validate(X, y, alphas=[0.1, 1], folds="loo").predictions,
        lambda X: jaxreg.summary(jaxreg.fit(X, y), X, y, robust=True).stderr,
    ):
        close(job(sparse.csr_array(X)), job(X), rtol=1e-6)


def test_a_large_matrix_stays_sparse():
    X = sparse.random_array((20_000, 50_000), density=2e-4, rng=0, format="csr")
    y = np.random.default_rng(0).normal(size=20_000)
    tracemalloc.start()
    model = jaxreg.fit(X, y, alpha=1e-4, standardize=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    close(model.coef, Ridge(1.0, tol=1e-13).fit(X, y).coef_, atol=1e-7)


@pytest.mark.parametrize("loss", LOSSES)
def test_many_columns_reach_a_zero_gradient(loss):
    X, y = thinned(loss, 1500, 2100, 0.01)
    weight = np.arange(1500) % 4 / 2250
    given = sparse.csr_array(np.where((weight[:, None] == 0) & (X != 0), np.nan, X))
    model = jaxreg.fit(given, y, loss=loss, alpha=0.1, sample_weight=weight)
    centred = X - X[1] - weight @ (X - X[1])
    output = jaxreg.predict(model, sparse.csr_array(X), raw=True)
    close(output - weight @ output, centred @ model.coef, atol=1e-6)
    slope = {
        "squared_error": lambda: 2 * (output - y),
        "log_loss": lambda: expit(output) - y,
        "softmax": lambda: softmax(output, axis=1) - np.eye(3)[y],
        "poisson": lambda: np.exp(output) - y,
    }[loss]()
    scale = np.sqrt(weight @ centred**2)
    gradient = (slope.T * weight) @ centred / np.where(scale, scale, 1)
    close(gradient + 0.1 * model.coef.T * scale, 0, atol=1e-7)
    scores = (jaxreg.evaluate(model, data, y, sample_weight=weight) for data in (given, X))
    close(*([*found.values()] for found in scores), rtol=1e-6)


def test_one_full_row_costs_no_more_than_its_entries():
    X = sparse.random_array((30_000, 20_000), density=2e-4, rng=0, format="csr")
    X = sparse.vstack([np.ones((1, 20_000)), X]).tocsr()
    y = np.random.default_rng(0).normal(size=30_001)
    model = jaxreg.fit(X, y, alpha=2 / len(y), standardize=False)
    close(jaxreg.predict(model, X), Ridge(1.0, tol=1e-13).fit(X, y).predict(X), atol=1e-6)
    with pytest.raises(ValueError, match="row of 20,000 stored entries"):
        jaxreg.train(X, y)


@pytest.mark.parametrize("kind", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
def test_nan_is_found_where_the_coefficient_is_zero(kind):
    X, y = thinned("squared_error", 3000, 40, 0.02)
    model = jaxreg.fit(X[:, 1:], y)
    X[5, 1] = np.nan
    with pytest.raises(ValueError, match="column 0, first in row 5"):
        jaxreg.predict(model, kind(X[:, 1:]))


def test_nan_is_named():
    with pytest.raises(ValueError, match="column 1, first in row 2"):
        jaxreg.fit(sparse.csr_array([[0, 1], [2, 0], [0, np.nan]]), [1, 2, 3])


def test_a_design_matrix_is_refused_before_it_is_dense():
    with pytest.raises(ValueError, match="limit"):
        jaxreg.design_matrix(sparse.csr_array((10**6, 10**6)))
