import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import statsmodels.api as sm

import jaxreg
from tests.support import NIST, close, digits, nist, problem, real_table


def summarise(X, y, weight=None, robust=None, **options):
    model = jaxreg.fit(X, y, sample_weight=weight, **options)
    return jaxreg.summary(model, X, y, sample_weight=weight, robust=robust)


def assert_same(found, peer):
    close(found.stderr, peer.bse, rtol=1e-7)
    close(found.statistic, peer.tvalues, rtol=1e-7)
    close(found.p_value, peer.pvalues, rtol=1e-5)
    close(np.c_[found.lower, found.upper], peer.conf_int(), rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_least_squares(robust, intercept):
    (X, y), weight = problem(), np.arange(200) % 4 / 3
    kept, design = weight > 0, sm.add_constant(X) if intercept else X
    peer = sm.WLS(y[kept], design[kept], weight[kept]).fit(
        cov_type="HC1" if robust else "nonrobust", use_t=True
    )
    assert_same(summarise(X, y, weight, robust, intercept=intercept), peer)


@pytest.mark.parametrize("loss", ["log_loss", "poisson"])
def test_generalised_models(loss):
    (X, y), weight = problem(loss), 1 + np.arange(200) % 3
    family = sm.families.Poisson() if loss == "poisson" else sm.families.Binomial()
    peer = sm.GLM(y, sm.add_constant(X), family, var_weights=weight)
    assert_same(summarise(X, y, weight, False, loss=loss), peer.fit(tol=1e-14))
    robust = summarise(X, y, weight / 2, loss=loss)
    close(robust.stderr, peer.fit(tol=1e-14, cov_type="HC0").bse * np.sqrt(200 / 195), rtol=1e-7)
    assert "HC1" in repr(robust)
    assert summarise(X, y, weight, loss=loss).robust == (loss == "poisson")


@pytest.mark.parametrize("name", NIST)
def test_nist(data_folder, name):
    X, y, _, certified = nist(data_folder, name)
    assert digits(summarise(X, y, **NIST[name]).stderr, certified) >= 7


@pytest.mark.parametrize("unit", [1, 1e8])
def test_a_line_by_hand(unit):
    found = summarise(np.arange(4) * unit, [0, 1, 1, 4])
    close(
        [found.coef[1] * unit, found.stderr[1] * unit, found.p_value[1]],
        [1.2, 0.4242641, 0.1055728],
        rtol=1e-6,
    )


def test_logistic_by_hand():
    found = summarise([2020] * 4 + [2021] * 4, [0, 0, 0, 1, 0, 1, 1, 1], loss="log_loss")
    close(found.stderr[1], 1.6329932, rtol=1e-7)


def test_the_published_table_of_defaults(data_folder):
    found = summarise(
        real_table(data_folder, "default")[["balance", "default"]], "default", loss="log_loss"
    )
    assert found.names == ("intercept", "balance")
    close([found.coef, found.stderr], [[-10.6513, 0.0055], [0.3612, 0.0002]], atol=5e-5)


def test_coefficients_that_cannot_be_told_apart():
    X, y = problem()
    found, plain = summarise(np.c_[X, 3 * X[:, 0], np.full(200, 0.1)], y), summarise(X, y)
    assert np.isnan(found.stderr).tolist() == [False, True, False, False, False, True, True]
    close(found.stderr[[0, 2, 3, 4]], plain.stderr[[0, 2, 3, 4]], rtol=1e-7)
    indicators = summarise(np.c_[X[:, 0], np.eye(2)[np.arange(200) % 2]], y)
    assert np.isnan(indicators.p_value).tolist() == [True, False, True, True]


def test_float32():
    X, y = problem()
    for narrow in (jnp.asarray(X), X.astype(np.float32)):
        close(summarise(narrow, y).stderr, summarise(X, y).stderr, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": 0.1}, "penalty"),
        ({"loss": "softmax"}, "softmax"),
        ({"loss": optax.huber_loss}, "custom"),
    ],
)
def test_refuses_other_models(options, words):
    with pytest.raises(ValueError, match=words):
        summarise(*problem("softmax"), **options)


def test_refuses_other_data():
    X, y = problem(m=5000)
    model = jaxreg.fit(X, y)
    for data, weight in [((X[1:], y[1:]), None), ((X, y), 1 + np.arange(5000) % 2)]:
        with pytest.raises(ValueError, match="not the minimiser"):
            jaxreg.summary(model, *data, sample_weight=weight)
    with pytest.raises(ValueError, match="row 0"):
        jaxreg.summary(model, X, np.r_[np.nan, y[1:]])
    with pytest.raises(ValueError, match="several targets"):
        summarise(X, np.c_[y, y])


def test_names_stay_text_in_html():
    X, y = problem()
    table = pd.DataFrame({"<script>": X[:, 0]})
    for result in (summarise(table, y), jaxreg.fit(table, y)):
        assert "&lt;script&gt;" in result._repr_html_() and "<script>" not in result._repr_html_()
