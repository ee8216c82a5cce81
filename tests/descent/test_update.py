import chex
import jax
import numpy as np
import optax
import pytest
from jax.tree_util import Partial

import jaxreg
from tests.support import close, problem


def test_a_step_is_the_formula(x64):
    X, y = problem(units=False)
    start, sgd = jaxreg.Params(np.ones(4), 0.5), optax.sgd(0.1)
    objective = Partial(jaxreg.ridge_loss, alpha=0.3)
    params, _, value = jaxreg.update(
        start, sgd.init(start), X, y, objective=objective, optimizer=sgd
    )
    error = X.sum(axis=1) + 0.5 - y
    close(value, (error**2).mean() + 0.3 * 4 / 2)
    close(params.coef, 1 - 0.1 * (2 * X.T @ error / len(y) + 0.3))
    close(params.intercept, 0.5 - 0.1 * 2 * error.mean())


def test_new_numbers_in_a_partial_are_not_traced_again():
    X, y = problem(units=False)
    params, sgd = jaxreg.init_params(jax.random.key(0), 4), optax.sgd(jaxreg.inverse_time(5, 50))
    chex.clear_trace_counter()
    counted, state = chex.assert_max_traces(jaxreg.ridge_loss, 1), sgd.init(params)
    values = []
    for alpha in (0.1, 0.2, 0.3):
        objective = Partial(counted, alpha=alpha)
        params, state, value = jaxreg.update(
            params, state, X, y, objective=objective, optimizer=sgd
        )
        values.append(value)
    assert values[2] < values[0]


def test_inverse_time():
    close(
        jax.vmap(lambda t0: jaxreg.inverse_time(t0, 10)(10))(np.array([1.0, 4.0])),
        [0.05, 0.2],
        rtol=1e-6,
    )
    with pytest.raises(ValueError, match="t1"):
        jaxreg.inverse_time(1, 0)
