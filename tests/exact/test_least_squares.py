import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import jaxreg
from tests.support import (
    NIST,
    REAL,
    close,
    nist,
    nist_digits,
    problem,
    real_arrays,
    reference_output,
)


def check(model, intercept, coef):
    close(model.intercept, intercept)
    close(model.coef, coef, atol=1e-12 * np.abs(coef).min(initial=1, where=np.array(coef) != 0))


@pytest.mark.parametrize("copies", [1, 5000])
def test_columns_of_very_different_units(copies):
    X = np.tile([[1e7, 1], [2e7, 0], [3e7, 0], [4e7, 1]], (copies, 1))
    check(jaxreg.fit(X, np.tile([8, 4, 5, 11], copies)), 2, [1e-7, 5])


@pytest.mark.parametrize("offset", [1.7e9, 1e15])
def test_large_offset(offset):
    model = jaxreg.fit(offset + np.arange(4), [1, 3, 5, 7])
    close(model.coef, [2])
    close(jaxreg.predict(model, [offset + 4]), [9])


@pytest.mark.parametrize("unit", [1e-10, 1e-200, 1e200])
@pytest.mark.parametrize("standardize", [True, False])
def test_extreme_units(unit, standardize):
    model = jaxreg.fit(np.arange(1, 5) * unit, [3, 5, 7, 9], standardize=standardize)
    check(model, 1, [2 / unit])


@pytest.mark.parametrize("standardize", [True, False])
def test_cubic_in_years(standardize):
    x = np.arange(2000, 2007)
    model = jaxreg.fit(x, (x - 2003) ** 3, degree=3, standardize=standardize)
    close(jaxreg.predict(model, [2007]), [64])
    check(model, -(2003**3), [3 * 2003**2, -3 * 2003, 1])


def test_duplicate_columns_share_their_effect():
    model = jaxreg.fit(np.c_[1:5, 1:5], [3, 5, 7, 9])
    check(model, 1, [1, 1])
    assert model.rank == 1


@pytest.mark.parametrize("m", [10, 1000, 100_000])
def test_a_shifted_copy_is_the_same_column(m):
    a = np.random.default_rng(m).random(m)
    model = jaxreg.fit(np.c_[a, 1.7e9 + a], 2 * a + np.sin(np.arange(m)) / 100)
    assert model.rank == 1
    close(model.coef[0], model.coef[1], rtol=1e-5)


def test_a_sum_rounded_to_float32_is_dependent():
    X, y = problem(units=False, n=2)
    X = X.astype(np.float32)
    assert jaxreg.fit(np.c_[X, X.sum(axis=1)], y).rank == 2


def test_all_indicators():
    X = np.repeat(np.eye(3), 2, axis=0)
    model = jaxreg.fit(X, [1, 3, 4, 6, 7, 9])
    close(jaxreg.predict(model, np.eye(3)), [2, 5, 8])
    assert model.rank == 2


def test_more_features_than_rows():
    check(jaxreg.fit([[1, 0, 0], [0, 1, 0]], [1, 3]), 2, [-1, 1, 0])


def test_one_row():
    check(jaxreg.fit([[1.0, 2.0]], [5.0]), 5, [0, 0])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(30, 8), (6, 8), (20, 300)])
def test_least_norm_on_raw_features(shape, intercept):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(shape[0], 5))
        @ rng.normal(size=(5, shape[1]))
        * rng.uniform(0.1, 10, shape[1])
    )
    y = rng.normal(size=len(X))
    model = jaxreg.fit(X, y, standardize=False, intercept=intercept)
    close(model.coef, np.linalg.pinv(X - intercept * X.mean(axis=0), rcond=1e-10) @ y)
    assert model.rank == 5


def test_duplicates_beside_a_column_of_another_size():
    X, y = problem(n=2, units=False)
    expected = np.linalg.lstsq(sm.add_constant(X), y)[0]
    model = jaxreg.fit(X[:, [0, 0, 1]] * [1e10, 1e10, 1e-10], y, standardize=False)
    check(model, expected[0], [expected[1] / 2e10, expected[1] / 2e10, expected[2] * 1e10])


@pytest.mark.parametrize("weight", [None, [0.3, 1.7, 2.2, 0.1, 5]])
@pytest.mark.parametrize("constant", [[0.1] * 5, [0.3, 0.1 + 0.2, 0.3, 0.3, 0.1 + 0.2]])
def test_constant_column(weight, constant):
    model = jaxreg.fit(np.c_[constant, 0:5], [1, 3, 5, 7, 9], sample_weight=weight)
    assert model.coef[0] == 0
    check(model, 1, [0, 2])


def test_the_square_of_a_balanced_two_valued_column_is_constant():
    model = jaxreg.fit(np.tile([2020.1, 2020.4], 3), [1, 2, 2, 3, 3, 4], degree=2)
    assert model.rank == 1
    close(jaxreg.predict(model, [2020.7]), [4])


def test_targets_of_different_sizes():
    X, y = problem()
    Y = np.c_[y, 1e12 * y[::-1]]
    both = jaxreg.fit(X, Y, alpha=0.1)
    for k in range(2):
        close(jaxreg.predict(both, X)[:, k], reference_output("squared_error", X, Y[:, k], 0.1))


@pytest.mark.parametrize(("last", "factor"), [(3, 1), (np.nan, 1), (1e300, 1), (3, 1e6)])
def test_weights(last, factor):
    weight = factor * np.array([1, 2, 3, 0])
    check(jaxreg.fit([0, 1, 2, last], [1, 2, 5, 100 * last], sample_weight=weight), 0.4, [2.2])


def test_penalty_on_raw_features():
    x, y = [-1, 0, 1], [8, 10, 12]
    model = jaxreg.fit(x, y, alpha=1, standardize=False)
    check(model, 10, [8 / 7])
    close(jaxreg.evaluate(model, x, y)["loss"], 24 / 49)


@pytest.mark.parametrize("unit", [1, 1000])
def test_penalty_on_standardised_features(unit):
    check(jaxreg.fit(unit * np.array([-1, 0, 1]), [8, 10, 12], alpha=1), 10, [4 / 3 / unit])


def test_without_an_intercept_features_are_scaled_by_their_root_mean_square():
    X, y = problem()
    scale = np.sqrt((X**2).mean(axis=0))
    Z = X / scale
    expected = np.linalg.solve(Z.T @ Z / len(Z) + 0.15 * np.eye(4), Z.T @ y / len(Z)) / scale
    check(jaxreg.fit(X, y, alpha=0.3, intercept=False), 0, expected)


@pytest.mark.parametrize("standardize", [True, False])
def test_penalised_polynomial(standardize):
    X, y = problem(n=3, units=False)
    expand = PolynomialFeatures(3, include_bias=False).fit(X)
    terms = expand.transform(StandardScaler().fit_transform(X + 1) if standardize else X + 1)
    model = jaxreg.fit(X + 1, y, degree=3, alpha=0.2, standardize=standardize)
    expected = reference_output("squared_error", terms, y, 0.2, standardize=standardize)
    close(jaxreg.predict(model, X + 1), expected)
    close(expand.transform(X + 1) @ model.coef + model.intercept, expected)
    assert list(model.feature_names) == list(expand.get_feature_names_out())


@pytest.mark.parametrize("correlation", [0, 30, 1e5])
def test_many_features_whatever_their_condition(correlation):
    X, y = problem(m=5000, n=260, units=False)
    X += correlation * X[:, :1]
    model = jaxreg.fit(X, y)
    close(
        jaxreg.predict(model, X),
        reference_output("squared_error", X, y),
        atol=1e-10 + 1e-12 * correlation,
    )
    assert model.rank == 260


def test_a_rare_tiny_column_among_many():
    X, y = problem(m=5000, n=200, units=False)
    X[:, 0] = np.isin(np.arange(5000), [777, 778, 4001]) * 1e-30
    close(jaxreg.predict(jaxreg.fit(X, y), X), reference_output("squared_error", X, y))


def test_nist(data_folder):
    worst = {}
    for name, options in NIST.items():
        X, y, certified, _ = nist(data_folder, name)
        worst[name] = nist_digits(jaxreg.fit(X, y, **options), name, certified)
    assert min(worst.values()) >= 11, worst
    assert np.mean(list(worst.values())) >= 13, worst


@pytest.mark.parametrize("name", REAL)
def test_real_data_against_statsmodels(data_folder, name):
    X, y = real_arrays(data_folder, name)
    model = jaxreg.fit(X, y)
    close(
        np.r_[model.intercept, model.coef],
        sm.OLS(y, sm.add_constant(X)).fit(method="qr").params,
        rtol=1e-7,
    )


def test_published_results():
    def draw(m):
        state = np.random.RandomState(42)
        return state.rand(m), state.randn(m)

    u, e = draw(100)
    for line in (jaxreg.fit, jaxreg.normal_equation, jaxreg.fit_line):
        found = line(2 * u, 4 + 6 * u + e)
        close([found.intercept, *found.coef], [4.21509616, 2.77011339], atol=1e-8)
    x = 6 * u - 3
    curve = jaxreg.fit(x, x**2 / 2 + x + 2 + e, degree=2)
    close([curve.intercept, *curve.coef], [1.78134581, 0.93366893, 0.56456263], atol=1e-8)
    u, e = draw(20)
    ridge = jaxreg.fit(3 * u, 1 + 1.5 * u + e / 1.5, alpha=0.01, standardize=False)
    close(jaxreg.predict(ridge, [1.5]), [1.55325833], atol=1e-8)


options = st.fixed_dictionaries(
    {
        "loss": st.sampled_from(["squared_error", "log_loss"]),
        "alpha": st.sampled_from([0.0, 0.3]),
        "degree": st.integers(1, 2),
    }
)
seeds = st.integers(0, 10**6)


def outputs(X, y, at, **arguments):
    return jaxreg.predict(jaxreg.fit(X, y, **arguments), at, raw=True)


@given(seeds, options)
def test_units_and_offsets_change_no_prediction(seed, arguments):
    X, y = problem(arguments["loss"], n=3, seed=seed, units=False)
    rng = np.random.default_rng(seed)
    moved = (X + 1e4 * rng.normal(size=3)) * rng.choice([-1, 1], 3) * 10 ** rng.uniform(-12, 12, 3)
    close(outputs(moved, y, moved, **arguments), outputs(X, y, X, **arguments), atol=1e-8)


@given(seeds, options)
def test_the_order_of_rows_changes_no_prediction(seed, arguments):
    X, y = problem(arguments["loss"], n=3, seed=seed)
    order = np.argsort(y)
    close(outputs(X[order], y[order], X, **arguments), outputs(X, y, X, **arguments), atol=1e-9)


@given(seeds, options)
def test_weights_are_copies(seed, arguments):
    X, y = problem(arguments["loss"], n=3, seed=seed)
    copies = np.random.default_rng(seed).integers(0, 4, len(X))
    repeated = outputs(X.repeat(copies, axis=0), y.repeat(copies), X, **arguments)
    close(outputs(X, y, X, sample_weight=copies, **arguments), repeated, atol=1e-9)
