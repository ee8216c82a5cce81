"""Shapes at which the Hessian is not formed."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LassoLars

import jaxreg
from tests.support import LOSSES, close, problem, reference_output


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def test_wide_ridge_never_forms_a_square_of_the_features():
    X, y = problem(m=100, n=50_000)
    tracemalloc.start()
    model = jaxreg.fit(X, y, alpha=3.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    Z = standardised(X)
    expected = Z.T @ np.linalg.solve(Z @ Z.T + 150 * np.eye(100), y - y.mean())
    close(model.coef * X.std(axis=0), expected)
    assert peak < 5 * X.nbytes


def test_wide_interpolation_has_least_norm():
    X, y = problem(m=40, n=400)
    model = jaxreg.fit(X, np.c_[y, y**2])
    close(
        model.coef * X.std(axis=0)[:, None],
        np.linalg.pinv(standardised(X), rcond=1e-10) @ np.c_[y, y**2],
    )
    assert model.rank == 39


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("thin", [False, True])
def test_wide_path_with_weights(loss, thin):
    X, y = problem(loss, m=60, n=300)
    if thin:
        X[:, 20:] *= np.random.default_rng(0).random((60, 280)) < 0.05
        X = X[:, X[np.arange(60) % 4 > 0].any(axis=0)]
    weight = np.arange(60) % 4 * 10.0 ** (np.arange(60) % 3)
    given = np.where(weight[:, None] > 0, X, np.nan)
    given = sparse.csr_array(given) if thin else given
    models = jaxreg.path(given, y, loss=loss, alphas=[0.3, 3], sample_weight=weight)
    for model, alpha in zip(models, [0.3, 3], strict=True):
        expected = reference_output(loss, X, y, alpha, weight=weight)
        close(jaxreg.predict(model, X, raw=True), expected, atol=1e-7)


@pytest.mark.parametrize(("unit", "offset"), [(1e-170, 0), (1e170, 0), (1e-100, 0), (1, 2.0**40)])
def test_wide_ridge_in_any_units(unit, offset):
    X, y = problem(m=30, n=200, units=False)
    X = (X * 1024).round() / 1024  # so that adding the offset rounds nothing
    moved = np.c_[X[:, :100] * unit + offset, X[:, 100:]]
    found = jaxreg.predict(jaxreg.fit(moved, y, alpha=1), moved)
    close(found, reference_output("squared_error", X, y, 1), atol=1e-9)


@pytest.mark.parametrize("alpha", [0, 1e-14, 0.5])
@pytest.mark.parametrize("intercept", [False, True])
def test_wide_with_a_repeated_row(alpha, intercept):
    X, y = problem(m=30, n=200, units=False)
    X[7] = X[19]
    model = jaxreg.fit(X, y, alpha=alpha, intercept=intercept, standardize=False)
    left, values, right = np.linalg.svd(X - intercept * X.mean(axis=0), full_matrices=False)
    gain = (values > 1e-9) * values / (values**2 + 15 * alpha + 1e-300)
    close(model.coef, right.T @ (gain * (left.T @ y)))


def test_wide_classes_are_separated():
    with pytest.raises(jaxreg.FitError, match="separated"):
        jaxreg.fit(*problem("log_loss", m=40, n=400), loss="log_loss")


@pytest.mark.parametrize(
    ("dtype", "error"), [(np.float64, 1e-8), (np.float32, 1e-5), (jnp.bfloat16, 1e-5)]
)
def test_softmax_probe(dtype, error):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(3000, 100)) @ rng.normal(size=(100, 100)) / 10).astype(dtype)
    exact = X.astype(float)
    y = (exact @ rng.normal(size=(100, 12)) / 4 + rng.gumbel(size=(3000, 12))).argmax(axis=1)
    model = jaxreg.fit(X, y, loss="softmax", alpha=1e-3, standardize=False)
    residual = softmax(exact @ model.coef + model.intercept, axis=1) - np.eye(12)[y]
    close(exact.T @ residual / 3000 + 1e-3 * model.coef, 0, atol=error)
    close(model.intercept.sum(), 0, atol=1e-9)


@pytest.mark.parametrize("spread", [1, 1e-3])
def test_many_columns_whether_or_not_they_are_correlated(spread):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 900)) * np.geomspace(1, spread, 900)
    X = X @ np.linalg.qr(rng.normal(size=(900, 900)))[0]
    y, alpha = X[:, 0] / X[:, 0].std() + rng.logistic(size=1000) > 0, spread
    model, Z = jaxreg.fit(X, y, loss="log_loss", alpha=alpha), standardised(X)
    residual = expit(jaxreg.predict(model, X, raw=True)) - y
    close(Z.T @ residual / 1000 + alpha * model.coef * X.std(axis=0), 0, atol=1e-9)


def test_many_parameters_under_jit():
    X, y = problem("softmax", m=1500, n=400, units=False)
    model = jax.jit(lambda X: jaxreg.fit(X, y, loss="softmax", alpha=0.1))(X)
    close(jaxreg.predict(model, X, raw=True), reference_output("softmax", X, y, 0.1), atol=1e-3)


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_wide_lasso_meets_its_optimality_conditions(loss):
    X, y = problem(loss, m=80, n=3000, units=False)
    model = jaxreg.fit(X, y, loss=loss, alpha=0.02, l1_ratio=1)
    output = jaxreg.predict(model, X, raw=True)
    slope = 2 * (output - y) if loss == "squared_error" else expit(output) - y
    gradient, used = standardised(X).T @ slope / 80, model.coef != 0
    close(gradient[used], -0.02 * np.sign(model.coef[used]))
    assert abs(gradient).max() <= 0.02 + 1e-10 and 0 < used.sum() < 80


@pytest.mark.parametrize(("alpha", "coef"), [(1, 1.25), (2.67, 0)])
def test_lasso_by_hand(alpha, coef):
    model = jaxreg.fit([-1, 0, 1], [8, 10, 12], alpha=alpha, l1_ratio=1, standardize=False)
    close(model.coef, [coef], atol=0)


def test_lasso_with_duplicate_and_constant_columns():
    X, y = problem()
    more = np.c_[X, X[:, :2], np.ones(len(X))]
    model = jaxreg.fit(more, y, alpha=0.05, l1_ratio=1)
    close(jaxreg.predict(model, more), reference_output("squared_error", X, y, 0.05, 1.0))


@pytest.mark.parametrize(("m", "n", "factor"), [(300, 6, 1e4), (300, 6, 1e6), (40, 150, 100)])
def test_lasso_where_one_row_makes_the_columns_alike(m, n, factor):
    X, y = problem(m=m, n=n, units=False)
    X[21] *= factor
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    model = jaxreg.fit(X, y, alpha=1e-4, l1_ratio=1)
    close(jaxreg.predict(model, X), LassoLars(5e-5).fit(Z, y).predict(Z), atol=1e-6)
