import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxreg
from tests.support import LOSSES, close, problem

pytestmark = pytest.mark.usefixtures("x64")


def check(function, point, direction, step=1e-6, rtol=2e-5):
    """Both modes against central differences, along one direction."""

    def moved(by):
        return jax.tree.map(lambda x, d: x + by * d, point, direction)

    value, forward = jax.jit(lambda p, d: jax.jvp(function, (p,), (d,)))(point, direction)
    expected = (function(moved(step)) - function(moved(-step))) / (2 * step)
    close(value, function(point), rtol=1e-7)
    close(forward, expected, rtol=rtol, atol=1e-7)
    gradient = jax.jit(jax.grad(function))(point)
    close(optax.tree.vdot(gradient, direction), expected, rtol=rtol, atol=1e-7)


def score(model, at):
    """Depends on the raw coefficients and on the centred form."""
    raw = jnp.sin(model.coef).sum() + jnp.cos(model.intercept).sum()
    return raw + jnp.sin(jaxreg.predict(model, at, raw=True)).mean()


def check_all_arguments(X, y, alpha=0.2, weight=None, moves=1.0, **options):
    rng = np.random.default_rng(5)
    weight = rng.uniform(0.5, 2, len(X)) if weight is None else weight
    labelled = options.get("loss") in ("log_loss", "softmax")

    def function(point):
        target = y if labelled else point["y"]
        return score(
            jaxreg.fit(
                point["X"], target, sample_weight=point["w"], alpha=point["alpha"], **options
            ),
            X[:5] + 0.3,
        )

    point = {"X": X, "y": y * 1.0, "w": weight, "alpha": np.float64(alpha)}
    direction = {
        name: rng.normal(size=np.shape(value)) * (value != 0) for name, value in point.items()
    }
    check(function, point, direction | {"X": direction["X"] * moves})


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss(loss):
    check_all_arguments(*problem(loss, m=60, n=3, units=False), loss=loss)


@pytest.mark.parametrize(
    "options",
    [
        {"standardize": False},
        {"intercept": False, "degree": 2},
        {"degree": 3},
        {"l1_ratio": 0.7},
        {"alpha": 0.0},
        {"loss": optax.huber_loss},
    ],
    ids=lambda options: "-".join(options),
)
def test_each_option(options):
    X, y = problem(m=60, n=3, units=False)
    check_all_arguments(X + 1, y, **options)


def test_softmax_lasso():
    check_all_arguments(
        *problem("softmax", m=80, n=3, units=False), loss="softmax", l1_ratio=0.5, alpha=0.05
    )


def test_orthogonal_columns_of_equal_norm():
    X = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    check_all_arguments(X, np.array([1.0, 2, 4, 3]), alpha=0.0, weight=np.ones(4))


@pytest.mark.parametrize("standardize", [True, False])
def test_constant_column(standardize):
    X, y = problem(m=40, n=3, units=False)
    X[:, 1] = 0.1
    # Standardising magnifies any change to it, so only without that has it a derivative.
    check_all_arguments(X, y, moves=np.array([1, not standardize, 1]), standardize=standardize)


def test_the_weight_of_an_ignored_row():
    X, y = problem(m=30, n=2, units=False)
    X[1] = np.nan
    weight = np.r_[0, 0, np.ones(28)]

    def function(weight):
        return score(jaxreg.fit(X, y, sample_weight=weight, alpha=0.1), X[2:])

    gradient = jax.grad(function)(weight)
    close(
        gradient[0], (function(weight + 1e-7 * np.eye(30)[0]) - function(weight)) / 1e-7, rtol=1e-4
    )
    assert np.isfinite(gradient).all()
    assert np.isfinite(
        jax.grad(lambda X: jaxreg.fit(X, y, sample_weight=weight).coef.sum())(X)
    ).all()


@pytest.mark.parametrize(
    ("loss", "alpha", "standardize"),
    [
        ("squared_error", 0.0, True),
        ("squared_error", 0.0, False),
        ("squared_error", 0.1, True),
        ("log_loss", 0.0, True),
    ],
)
def test_constant_deficient_rank(loss, alpha, standardize):
    rng = np.random.default_rng(0)
    left, y = problem(loss, m=60, n=2, units=False)
    point = (left, rng.normal(size=(2, 4)))

    def function(point):
        model = jaxreg.fit(point[0] @ point[1], y, loss=loss, alpha=alpha, standardize=standardize)
        return score(model, np.eye(4))

    check(function, point, jax.tree.map(lambda x: rng.normal(size=x.shape), point))


@pytest.mark.parametrize(
    ("n", "loss", "alpha"),
    [
        (12, "squared_error", 0.0),
        (140, "squared_error", 0.0),
        (140, "squared_error", 0.3),
        (140, "log_loss", 0.3),
    ],
)
def test_wide(n, loss, alpha):
    check_all_arguments(*problem(loss, m=8, n=n, units=False), loss=loss, alpha=alpha)


def test_path_and_vmap():
    X, y = problem("log_loss", m=60, n=3, units=False)
    alphas = np.array([0.3, 0.01, 1.0])

    def alone(alpha):
        return jaxreg.fit(X, y, loss="log_loss", alpha=alpha).coef

    expected = np.array([(alone(a + 1e-6) - alone(a - 1e-6)) / 2e-6 for a in alphas])
    close(jax.vmap(jax.jacrev(alone))(alphas), expected, rtol=1e-5)
    along = jax.grad(lambda alphas: jaxreg.path(X, y, loss="log_loss", alphas=alphas).coef.sum())
    close(along(alphas), expected.sum(axis=1), rtol=1e-5)


def test_second_derivative():
    # w = 4 / (2 + alpha), so w'' = 8 / (2 + alpha)³.
    def slope(alpha):
        return jaxreg.fit([-1.0, 0, 1], [8.0, 10, 12], alpha=alpha).coef[0]

    close(jax.grad(jax.grad(slope))(1.0), 8 / 27)


def test_a_failed_fit_has_no_gradient():
    gradient = jax.grad(lambda x: jaxreg.fit(x, [0, 0, 1, 1], loss="log_loss").coef[0])(
        np.arange(4.0)
    )
    assert np.isnan(gradient).all()
