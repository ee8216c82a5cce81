import jax.numpy as jnp
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from scipy.special import expit

import jaxreg
from jaxreg import FitError, Status
from tests.support import close, problem, real_arrays, real_table, reference_output

YEARS = np.repeat([2020, 2021], 4)
PASSED = np.array([0, 0, 0, 1, 0, 1, 1, 1])


@pytest.mark.parametrize(
    "labels", [(0, 1), (-1, 1), (1, 2), (False, True), ("no", "yes"), (0.5, 1.5)]
)
def test_labels_of_any_type(labels):
    labels = np.array(labels)
    model = jaxreg.fit(YEARS, labels[PASSED], loss="log_loss")
    close(jaxreg.predict_proba(model, [2020, 2021]), [[0.75, 0.25], [0.25, 0.75]])
    close(model.coef, [2 * np.log(3)])
    np.testing.assert_array_equal(jaxreg.predict(model, [2020, 2021]), labels, strict=True)


def test_the_intercept_is_not_penalised():
    close(jaxreg.fit([0] * 4, [0, 1, 1, 1], loss="log_loss", alpha=100).intercept, np.log(3))


def test_complete_separation():
    with pytest.raises(FitError, match="alpha > 0") as caught:
        jaxreg.fit([1, 2, 3, 4], [0, 0, 1, 1], loss="log_loss")
    assert caught.value.status == caught.value.model.status == Status.SEPARATED
    x, y = np.c_[1.0:5], np.array([0, 0, 1, 1])
    model = jaxreg.fit(x, y, loss="log_loss", alpha=0.1)
    close(jaxreg.predict(model, x, raw=True), reference_output("log_loss", x, y, 0.1))


def test_partial_separation_names_the_column():
    with pytest.raises(FitError, match='"x0"') as caught:
        jaxreg.fit([0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 1, 1], loss="log_loss")
    assert caught.value.status == Status.SEPARATED


@pytest.mark.parametrize("loss", ["log_loss", "softmax", "poisson"])
@pytest.mark.parametrize("m", [300, 60_000])
def test_a_rare_indicator_that_separates(loss, m):
    X, y = problem(loss, m=m)
    rare = np.isin(np.arange(m), np.flatnonzero(y == 0)[5:7])
    with pytest.raises(FitError, match='column "x4"') as caught:
        jaxreg.fit(np.c_[X, rare], y, loss=loss)
    assert caught.value.status == Status.SEPARATED


@pytest.mark.parametrize("far", [1e3, 1e6, 1e9, 1e10])
def test_a_far_point_on_its_own_side_is_no_separation(far):
    X, y = problem("log_loss", n=2, units=False)
    expected = sm.Logit(y, sm.add_constant(X)).fit(disp=0, tol=1e-14).params
    model = jaxreg.fit(np.r_[X, [[far * np.sign(expected[1]), 0]]], np.r_[y, 1], loss="log_loss")
    close(model.coef, expected[1:], rtol=1e-6)


def test_classes_that_barely_overlap():
    x = np.r_[np.linspace(-1, 1, 200), 1e-4, -1e-4]
    y = np.r_[x[:200] > 0, False, True]
    residual = expit(jaxreg.predict(jaxreg.fit(x, y, loss="log_loss"), x, raw=True)) - y
    close([residual.sum(), residual @ x], 0)


@pytest.mark.parametrize("loss", ["log_loss", "softmax", "poisson"])
def test_duplicate_columns(loss):
    X, y = problem(loss)
    model = jaxreg.fit(np.c_[X, X[:, 0], np.full(len(X), 0.1)], y, loss=loss)
    close(
        jaxreg.predict(model, np.c_[X, X[:, 0], y], raw=True),
        reference_output(loss, X, y),
        atol=1e-8,
    )
    close(model.coef[0], model.coef[4])
    assert model.rank == 4 and not model.coef[5].any()


@pytest.mark.parametrize("loss", ["log_loss", "softmax", "poisson"])
@pytest.mark.parametrize("n", [10, 50])
def test_many_rows_reach_the_same_precision(loss, n):
    X, y = problem(loss, m=80_000, n=n)
    close(
        jaxreg.predict(jaxreg.fit(X, y, loss=loss), X, raw=True),
        reference_output(loss, X, y),
        atol=1e-9,
    )


@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_poisson_rates_of_any_size(size):
    X, y = problem("poisson")
    model = jaxreg.fit(X, y * size, loss="poisson")
    close(jaxreg.predict(model, X), size * np.exp(reference_output("poisson", X, y)))


def test_independent_targets():
    X, y = problem("poisson")
    Y = np.c_[y, 1e12 * y[::-1]]
    found = jaxreg.predict(jaxreg.fit(X, Y, loss="poisson"), X) / [1, 1e12]
    close(
        np.log(found),
        np.c_[reference_output("poisson", X, y), reference_output("poisson", X, y[::-1])],
        atol=1e-9,
    )


def test_a_declared_class_that_never_occurs_has_no_probability():
    X, y = problem("softmax")
    model = jaxreg.fit(X, y, loss="softmax", classes=[0, 1, 2, 3])
    expected = np.exp(reference_output("softmax", X, y))
    close(
        jaxreg.predict_proba(model, X),
        np.c_[expected / expected.sum(1, keepdims=True), 0 * y],
        atol=1e-9,
    )
    close(model.intercept.sum(), 0)


def test_a_target_of_only_zeros():
    with pytest.raises(FitError, match="only zeros"):
        jaxreg.fit([1, 2, 3], [0, 0, 0], loss="poisson")


@pytest.mark.parametrize("factor", [1, -30, 1e4])
@pytest.mark.parametrize("loss", ["log_loss", "poisson"])
def test_any_start_gives_the_same_answer(factor, loss):
    X, y = problem(loss, units=False)
    start = jaxreg.fit(X / factor, y, loss=loss)
    close(
        jaxreg.predict(jaxreg.fit(X, y, loss=loss, init=start), X, raw=True),
        reference_output(loss, X, y),
        atol=1e-9,
    )


@pytest.mark.parametrize("unit", [1e-6, 1, 1e5])
def test_huber_in_any_units(unit):
    X, y = problem(m=2000)
    y = unit * (y + 50 * (np.arange(2000) % 20 == 0))
    residual = jaxreg.predict(jaxreg.fit(X, y, loss=optax.huber_loss), X) - y
    Z = sm.add_constant((X - X.mean(axis=0)) / X.std(axis=0))
    close(Z.T @ np.clip(residual, -1, 1) / len(X) / min(unit, 1), 0, atol=1e-9)


def test_huber_on_house_prices(data_folder):
    X, y = real_arrays(data_folder, "housing")
    residual = jaxreg.predict(jaxreg.fit(X, y, loss=optax.huber_loss), X) - y
    close(sm.add_constant(X / X.std(axis=0)).T @ np.clip(residual, -1, 1) / len(X), 0, atol=1e-8)


def test_a_custom_loss_with_its_own_link():
    X, counts = problem("poisson")
    y = 1e4 * (counts + 1)
    model = jaxreg.fit(X, y, loss=lambda output, y: y * jnp.exp(-output) + output)
    gamma = sm.GLM(y, sm.add_constant(X), sm.families.Gamma(sm.families.links.Log()))
    close(model.coef, gamma.fit(tol=1e-14).params[1:], rtol=1e-6)


def test_a_custom_loss_that_couples_its_outputs():
    X, y = problem("softmax")
    model = jaxreg.fit(X, np.eye(3)[y], loss=optax.softmax_cross_entropy, alpha=0.1)
    output = jaxreg.predict(model, X)
    close(
        output - output.mean(axis=1, keepdims=True),
        reference_output("softmax", X, y, 0.1),
        atol=1e-8,
    )


def test_a_loss_that_is_not_convex():
    X, y = problem()
    y[::10] += 30
    residual = jaxreg.predict(jaxreg.fit(X, y, loss=lambda o, y: jnp.log1p((o - y) ** 2)), X) - y
    close(sm.add_constant(X / X.std(axis=0)).T @ (residual / (1 + residual**2)), 0, atol=1e-7)
    assert abs(np.median(residual)) < 0.5


@pytest.mark.parametrize("loss", [lambda o, y: o - y, optax.sigmoid_binary_cross_entropy])
def test_a_custom_loss_with_no_minimum(loss):
    with pytest.raises(FitError) as caught:
        jaxreg.fit([1, 2, 3, 4], [0, 0, 1, 1], loss=loss)
    assert caught.value.status in (Status.NOT_CONVERGED, Status.SEPARATED)


def test_published_default_table(data_folder):
    table = real_table(data_folder, "default")
    model = jaxreg.fit(table["balance"].to_numpy(), table["default"].to_numpy(), loss="log_loss")
    close([model.intercept, *model.coef], [-10.6513, 0.0055], atol=5e-5)


@pytest.mark.parametrize("hold", [np.asarray, jnp.asarray])
@pytest.mark.parametrize("outlier", [1e5, 1e12])
def test_huber_ignores_the_size_of_an_outlier(hold, outlier):
    X, y = problem(units=False)
    y[0] = outlier
    model = jaxreg.fit(hold(X), y, loss=optax.huber_loss)
    slope = np.clip(X @ np.asarray(model.coef) + float(model.intercept) - y, -1, 1)
    close(slope @ X / len(y), 0, atol=1e-5)
