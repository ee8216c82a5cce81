import _thread
import signal
import threading

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import sparse
from scipy.special import expit

import jaxreg
from jaxreg import Status
from tests.support import LOSSES, REAL, close, compilations, problem, real_arrays, real_table

TEXTBOOK = {"standardize": False, "init": "zeros"}


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
@pytest.mark.parametrize("batch_size", [1, 8, None])
def test_each_step_is_the_formula(loss, batch_size):
    X, y = problem(loss, m=21, units=False)
    weight, size = np.arange(21) % 3, batch_size or 21
    run = jaxreg.train(
        X,
        y,
        loss=loss,
        batch_size=batch_size,
        learning_rate=jaxreg.inverse_time(1, 30),
        alpha=0.2,
        sample_weight=weight,
        sampling="ordered",
        epochs=2,
        eval_every=1,
        **TEXTBOOK,
    )
    Z, thetas = np.c_[X, np.ones(21)], [np.zeros(5)]
    for step, start in enumerate([*range(0, 21, size)] * 2):
        rows, theta = slice(start, start + size), thetas[-1]
        slope = 2 * (Z @ theta - y) if loss == "squared_error" else expit(Z @ theta) - y
        gradient = Z[rows].T @ (weight * slope)[rows] / (size * weight.mean())
        gradient[:4] += 0.2 * theta[:4] * len(y[rows]) / size
        thetas.append(theta - gradient / (step + 30))
    close(np.c_[run.history.coef, run.history.intercept], thetas)
    close(run.history.learning_rate, 1 / (np.arange(len(thetas)) + 30))
    close(
        run.history.train_loss[-1], jaxreg.evaluate(run.model, X, y, sample_weight=weight)["loss"]
    )


@pytest.mark.parametrize("loss", [*LOSSES, optax.huber_loss])
@pytest.mark.parametrize("batch_size", [32, None])
def test_defaults_reach_the_exact_fit(loss, batch_size):
    X, y = problem(loss if loss in LOSSES else "squared_error", m=500)
    y = y if loss in LOSSES else 1000 * y
    options = {"loss": loss, "degree": 2, "sample_weight": np.arange(500) % 3}
    models = jaxreg.train(X, y, batch_size=batch_size, **options).model, jaxreg.fit(X, y, **options)
    found, exact = (
        jaxreg.evaluate(m, X, y, sample_weight=options["sample_weight"])["loss"] for m in models
    )
    close(found, exact, rtol=5e-3)


def r2_gap(X, y, **options):
    exact, found = jaxreg.fit(X, y), jaxreg.train(X, y, **options).model
    return jaxreg.evaluate(exact, X, y)["r2"] - jaxreg.evaluate(found, X, y)["r2"]


@pytest.mark.parametrize("name", REAL)
def test_defaults_on_real_data(data_folder, name):
    target, dropped = REAL[name]
    assert r2_gap(*real_arrays(data_folder, name)) < 0.005
    assert r2_gap(real_table(data_folder, name).drop(columns=dropped).dropna(), target) < 0.005


def test_defaults_on_awkward_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    twins = np.c_[X[:, 0], X[:, 0] + 0.02 * X[:, 1]]
    assert r2_gap(twins, X[:, 1] + 0.3 * X[:, 2]) < 0.005
    spiky = np.c_[np.exp(3 * X), np.arange(3000) == 7, np.full(3000, 0.1)]
    assert r2_gap(spiky, 1e9 + np.log(spiky[:, 0])) < 0.005
    y = np.sort(X[:, 0] + X[:, 1])
    assert r2_gap(np.c_[y + X[:, 2], X[:, 1]], y, sampling="ordered") < 0.005


def test_poisson_with_heavy_tails():
    rng = np.random.default_rng(0)
    X = np.exp(1.5 * rng.normal(size=(4000, 3)))
    y = rng.poisson(np.sqrt(X[:, 0]) * 20)
    models = jaxreg.train(X, y, loss="poisson").model, jaxreg.fit(X, y, loss="poisson")
    close(*(jaxreg.evaluate(model, X, y)["loss"] for model in models), rtol=0.03)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
@pytest.mark.parametrize("optimizer", [optax.sgd, optax.adam])
def test_any_units(unit, optimizer):
    run = jaxreg.train([1000, 2000, 3000, 4000], np.array([3, 5, 7, 9]) * unit, optimizer=optimizer)
    close(run.model.coef, [0.002 * unit], rtol=0.01, atol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": optax.adam(0.02)},
        {"optimizer": optax.rmsprop},
        {"optimizer": lambda rate: optax.sgd(rate, momentum=0.9)},
        {"optimizer": lambda rate: optax.noisy_sgd(rate, key=0)},
        {"optimizer": optax.lbfgs(), "batch_size": None, "epochs": 20},
        {"learning_rate": optax.cosine_decay_schedule(0.1, 2000)},
        {"sampling": "replace"},
        {"batch_size": 1},
    ],
)
def test_optimisers_schedules_and_samplings(options):
    assert r2_gap(*problem(), **options) < 0.01


def test_early_stopping_returns_the_best():
    run = jaxreg.train(
        [-1, 1],
        [-2, 2],
        validation=([1], [1.5]),
        batch_size=None,
        learning_rate=0.25,
        patience=0,
        **TEXTBOOK,
    )
    close(run.history.coef[:, 0], [0, 1, 1.5, 1.75])
    close(run.history.validation_loss, [2.25, 0.25, 0, 0.0625])
    assert (run.steps, run.model.coef[0], run.gradient_norm) == (
        3,
        pytest.approx(1.5),
        pytest.approx(1),
    )


def test_stops_on_a_small_gradient():
    run = jaxreg.train([-1, 1], [-2, 2], batch_size=None, learning_rate=0.25, tol=0.3, **TEXTBOOK)
    assert (run.steps, run.gradient_norm) == (4, pytest.approx(0.25))  # 4, 2, 1, 0.5, 0.25


def test_held_out_rows_do_not_reach_the_model():
    """With one column for each row, only the training rows' columns can get a coefficient."""
    run = jaxreg.train(np.eye(20), np.arange(20.0), validation=0.25, patience=None, batch_size=4)
    assert (run.history.coef[-1] == 0).sum() == 5
    assert run.history.step[1] == 4


@pytest.mark.parametrize("sampling", ["shuffle", "ordered"])
def test_the_last_small_batch_brings_no_bias(sampling):
    run = jaxreg.train(
        np.ones(5),
        [0, 0, 0, 0, 10],
        batch_size=4,
        intercept=False,
        sampling=sampling,
        learning_rate=jaxreg.inverse_time(1, 5),
        epochs=2000,
    )
    close([run.model.coef[0], run.model.intercept], [2, 0], atol=0.02)


def test_published_results():
    state = np.random.RandomState(42)
    x = 2 * state.rand(100)
    y = 4 + 3 * x + state.randn(100)
    for options, within in [
        ({"batch_size": None, "learning_rate": 0.1, "epochs": 1000}, 1e-8),
        ({"batch_size": 1, "learning_rate": jaxreg.inverse_time(5, 50), "epochs": 50}, 0.05),
        ({"batch_size": 20, "learning_rate": jaxreg.inverse_time(200, 1000), "epochs": 50}, 0.3),
    ]:
        model = jaxreg.train(x, y, standardize=False, **options).model
        close([model.intercept, *model.coef], [4.21509616, 2.77011339], atol=within)


@pytest.mark.parametrize("epochs", [None, 1])
def test_divergence(epochs):
    with pytest.raises(jaxreg.FitError, match="smaller learning_rate") as caught:
        jaxreg.train(*problem(), learning_rate=10, epochs=epochs)
    assert caught.value.status == Status.DIVERGED
    assert caught.value.run.history.train_loss[1] > 1000


def test_goes_on_from_a_model():
    X, y = problem()
    exact = jaxreg.fit(X, y, degree=2)
    run = jaxreg.train(X, y, degree=2, init=exact, epochs=3, batch_size=None)
    close(run.history.coef, [exact.coef] * 4, rtol=1e-7)


def test_zero_weight_hides_nan():
    X, y = problem()
    weight, dirty = np.arange(200) > 0, X.copy()
    dirty[0] = np.nan
    close(
        *(jaxreg.train(data, y, sample_weight=weight, epochs=3).model.coef for data in (X, dirty))
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_sparse_equals_dense(intercept):
    X = sparse.random_array((300, 60), density=0.05, rng=0, format="csr")
    y = X @ np.arange(60.0)
    runs = [
        jaxreg.train(data, y, epochs=4, intercept=intercept, validation=0.2)
        for data in (X, X.toarray())
    ]
    close(*(run.history.coef for run in runs), rtol=1e-7)


@pytest.mark.parametrize("options", [{}, {"validation": 0.3, "patience": 1}, {"batch_size": None}])
@pytest.mark.parametrize("loss", ["log_loss", "poisson"])
def test_under_jit_and_vmap(x64, loss, options):
    X, y = problem(loss)
    keys = jax.random.split(jax.random.key(1), 2)

    def run(X, key):
        return jaxreg.train(X, y, loss=loss, key=key, epochs=40, **options)

    runs, expected = jax.jit(jax.vmap(run, (None, 0)))(X, keys), run(X, keys[1])
    assert runs.history.step.shape == (2, 41)
    assert (runs.history.step[1, len(expected.history.step) :] == -1).all()
    close(runs[1].history.train_loss, expected.history.train_loss)
    close(runs.model.coef[1], expected.model.coef)


def test_failures_under_jit():
    X, y = problem()
    models = jax.vmap(lambda rate: jaxreg.train(X, y, learning_rate=rate, epochs=5).model)(
        jnp.array([0.1, 10, -1])
    )
    assert models.status.tolist() == [Status.OK, Status.DIVERGED, Status.BAD_INPUT]
    assert np.isnan(models.coef).all(axis=1).tolist() == [False, True, True]


def test_a_key_draws_the_same_rows_in_both_modes():
    X, y = problem(units=False)
    runs = [jaxreg.train(data, y, epochs=2, key=jax.random.key(3)) for data in (X, jnp.asarray(X))]
    assert runs[1].model.coef.dtype == np.float32
    close(*(run.history.coef for run in runs), atol=1e-5)
    assert not np.allclose(runs[0].model.coef, jaxreg.train(X, y, epochs=2).model.coef)


def test_new_numbers_compile_nothing():
    chex.clear_trace_counter()
    traces = []

    def loss(output, target):
        traces.append(1)
        return (output - target) ** 2

    keys = [jax.random.key(seed) for seed in range(2)]
    jaxreg.train(*problem(), loss=loss, learning_rate=0.01, alpha=0.1, key=keys[0], epochs=2)
    before = len(traces)
    with compilations() as counts:
        jaxreg.train(
            *problem(m=150, seed=1), loss=loss, learning_rate=0.02, alpha=0, key=keys[1], epochs=3
        )
    assert not counts and len(traces) == before

    @jax.jit
    @chex.assert_max_traces(1)
    def coef(rate, alpha, key):
        return jaxreg.train(
            *problem(), learning_rate=rate, alpha=alpha, key=key, epochs=2
        ).model.coef

    assert not np.allclose(coef(0.01, 0.1, keys[0]), coef(0.02, 0.2, keys[1]))


def test_ctrl_c_stops_a_long_run(request):
    # A process that a script starts in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    X, y = problem(m=4000)
    jaxreg.train(X, y, batch_size=1, epochs=1)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        jaxreg.train(X, y, batch_size=1, epochs=10**5)


def test_progress(capsys):
    jaxreg.train(*problem(), epochs=2, progress=True)
    assert "steps" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": [1, 2]}, "sweep"),
        ({"epochs": 0}, "epochs"),
        ({"epochs": 10**9}, "history"),
        ({"eval_every": 0}, "eval_every"),
        ({"patience": -1}, "patience"),
        ({"tol": -1}, "tol"),
        ({"learning_rate": -0.1}, "learning_rate"),
        ({"learning_rate": 0.1, "optimizer": optax.adam(0.1)}, "learning_rate"),
        ({"optimizer": "adam"}, "optimizer"),
        ({"sampling": "random"}, "sampling"),
        ({"init": "ones"}, "init"),
        ({"key": 3}, "key"),
        ({"validation": 0.0001}, "validation.*empty"),
        ({"validation": 1.5}, "validation"),
        ({"validation": (np.empty((0, 4)), np.empty(0))}, "validation.*empty"),
        ({"validation": (np.ones((2, 3)), np.ones(2))}, "validation.*3 features"),
        ({"validation": (np.ones((2, 4)), [1, np.nan])}, "validation.*row 1"),
    ],
)
def test_impossible_arguments(options, words):
    with pytest.raises(ValueError, match=words):
        jaxreg.train(*problem(), **options)


@pytest.mark.parametrize("n", [4094, 4095, 20_000])
def test_single_rows_of_many_features_follow_the_formula(n):
    X, y = problem(m=3, n=n, units=False)
    options = {"batch_size": 1, "epochs": 1, "sampling": "ordered", "standardize": False}
    run = jaxreg.train(X, y, learning_rate=1e-6, init="zeros", **options)
    coef, intercept = np.zeros(n), 0
    for row, target in zip(X, y, strict=True):
        step = 2e-6 * (row @ coef + intercept - target)
        coef, intercept = coef - step * row, intercept - step
    close(run.model.coef, coef)
