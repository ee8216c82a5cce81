import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

import jaxreg
from jaxreg import Params
from tests.support import close, problem


def at_logit(logit, label):
    return jaxreg.log_loss(Params(jnp.zeros(1), logit), [[0.0]], [label])


def test_log_loss_far_out():
    assert jax.value_and_grad(at_logit)(-1000.0, 1) == (1000, -1)
    close(jax.hessian(at_logit)(-20.0, 1), np.exp(-20), rtol=1e-5, atol=0)


@pytest.mark.parametrize(("label", "slope"), [(0, 0.5), (1, -0.5)])
def test_log_loss_at_zero(label, slope):
    close(jax.value_and_grad(at_logit)(0.0, label), [np.log(2), slope], rtol=1e-6)
    assert jax.hessian(at_logit)(0.0, label) == 0.25


def test_mse_and_ridge_follow_their_formulas():
    X, y = problem(units=False)
    params = jaxreg.init_params(jax.random.key(0), 4)
    expected = np.mean((X @ params.coef + params.intercept - y) ** 2)
    close(jaxreg.mse(params, X, y), expected, rtol=1e-5)
    close(jaxreg.mse(params, X, y[:, None]), expected, rtol=1e-5)
    close(
        jaxreg.ridge_loss(params, X, y, 3.0), expected + 1.5 * params.coef @ params.coef, rtol=1e-5
    )
    with pytest.raises(ValueError, match="y has shape"):
        jaxreg.mse(params, X, np.c_[y, y])


def test_design_matrix():
    X, _ = problem(n=3)
    expected = PolynomialFeatures(4).fit_transform(X)
    close(jaxreg.design_matrix(X, 4), expected)
    close(jax.jit(jaxreg.design_matrix, static_argnums=1)(X, 4), expected, rtol=1e-5)


def test_closed_forms_under_vmap():
    x = np.arange(5.0)
    for solve in (jaxreg.fit_line, jaxreg.normal_equation):
        lines = jax.vmap(lambda y, solve=solve: solve(x, y))(np.stack([2 * x + 1, 3 - x]))
        close(np.c_[lines.coef, lines.intercept], [[2, 1], [-1, 3]], atol=1e-5)


def test_a_model_is_immutable_and_can_be_pickled():
    model = jaxreg.fit([1, 2, 3], [3, 5, 7])
    with pytest.raises(AttributeError):
        model.coef = 0
    close(jaxreg.predict(pickle.loads(pickle.dumps(model)), [4]), [9])


def test_items_of_a_stack():
    models = jaxreg.path([-1, 0, 1], [8, 10, 12], alphas=[0, 1, 2])
    close([model.coef[0] for model in models], [2, 4 / 3, 1])
    close(models[1:].coef, [[4 / 3], [1]])
    with pytest.raises(TypeError, match="one model"):
        models[0][0]
