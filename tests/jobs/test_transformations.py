import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from jaxreg import Status
from tests.support import LOSSES, close, compilations, problem, reference_output


def test_host_calls_give_numpy_float64_and_leave_the_mode_alone():
    X, y = problem()
    model = jaxreg.fit(X.astype(np.float32), y)
    for result in (model.coef, jaxreg.predict(model, X), jaxreg.normal_equation(X, y).coef):
        assert isinstance(result, np.ndarray) and result.dtype == np.float64
    assert model.status.dtype == np.int32 and not jax.config.jax_enable_x64


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("wide_mode", [False, True])
def test_jax_arrays_keep_their_dtype(loss, wide_mode):
    X, y = problem(loss)
    with jax.enable_x64(wide_mode):
        on_device = jnp.asarray(X, jnp.float32)
        for call in (lambda f: f, jax.jit):
            model = call(lambda X: jaxreg.fit(X, y, loss=loss))(on_device)
            output = jaxreg.predict(model, on_device, raw=True)
            assert (
                isinstance(model.coef, jax.Array) and model.coef.dtype == output.dtype == np.float32
            )
            close(output, reference_output(loss, X, y), atol=2e-4)


def test_results_stay_on_the_device_of_the_data():
    X, y = problem()
    device = jax.devices()[-1]
    assert jaxreg.fit(jax.device_put(X, device), y).coef.devices() == {device}


def test_concrete_data_is_centred_before_it_is_narrowed():
    x, y = 1.7e9 + np.arange(4), np.array([1.0, 3, 5, 7])

    def fit_and_predict(alpha):
        model = jaxreg.fit(x, y, alpha=alpha)
        return model, jaxreg.predict(model, x + 1), jaxreg.fit(x, y + 1e9, alpha=alpha).coef

    models, predictions, slopes = jax.vmap(fit_and_predict)(jnp.array([0.0, 2.0]))
    close(np.c_[models.coef, slopes], [[2, 2], [1, 1]], rtol=1e-6)
    close(predictions[0], [3, 5, 7, 9], rtol=1e-6)
    close(jaxreg.predict(models[0], [1.7e9 + 4]), [9], rtol=1e-6)
    close(jaxreg.evaluate(models[0], x, y)["r2"], 1, rtol=1e-6)


def test_deficient_rank_in_one_lane_of_float32():
    X, y = problem(units=False, n=2)
    models = jax.vmap(lambda X: jaxreg.fit(X, y))(np.stack([X, X[:, [0, 0]]]))
    assert models.rank.tolist() == [2, 1]
    close(models.coef[1], np.polyfit(X[:, 0], y, 1)[0] / 2, rtol=1e-4)
    close(jaxreg.predict(models, X)[0], reference_output("squared_error", X, y), atol=1e-4)


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_many_rows_and_a_high_degree_in_float32(loss):
    X, y = problem(loss, m=30_001, n=1)
    found = jax.jit(lambda X: jaxreg.predict(jaxreg.fit(X, y, loss=loss, degree=7), X, raw=True))(X)
    terms = np.polynomial.hermite_e.hermevander((X[:, 0] - X.mean()) / X.std(), 7)[:, 1:]
    close(found, reference_output(loss, terms, y), atol=5e-3)


def test_failures_are_statuses():
    x = np.array(
        [
            [1, 2, 3, 4],
            [1, 2, 3, 4],
            [1, np.nan, 3, 4],
            [1, 2, 3, 4],
            [1, 2, 3, 4],
            [0, 0, 1, 1],
            [1, 2, 3, 4],
        ]
    )
    y = np.array(
        [
            [0, 1, 0, 1],
            [0, 0, 1, 1],
            [0, 1, 0, 1],
            [0, 2, 0, 1],
            [0, 1, 0, 1],
            [0, 1, 1, 1],
            [1, 1, 1, 1],
        ]
    )
    alpha = np.array([0, 0, 0, 0, -1.0, 0, 0])
    models = jax.jit(jax.vmap(lambda x, y, a: jaxreg.fit(x, y, loss="log_loss", alpha=a)))(
        x, y, alpha
    )
    assert models.status.tolist() == [
        Status.OK,
        Status.SEPARATED,
        *[Status.BAD_INPUT] * 3,
        *[Status.SEPARATED] * 2,
    ]
    assert np.isfinite(models.coef[0]).all() and np.isnan(models.coef[1:]).all()


def test_labels_under_jit():
    X, y = problem("softmax")
    names, numbers = np.array(["a", "b", "c"]), np.array([-5, 10, 20])
    expected = reference_output("softmax", X, y).argmax(axis=1)
    by_name = jaxreg.fit(X, names[y], loss="softmax")
    np.testing.assert_array_equal(jax.jit(jaxreg.predict)(by_name, X), expected)
    by_number = jax.jit(lambda y: jaxreg.fit(X, y, loss="softmax", classes=numbers))(numbers[y])
    np.testing.assert_array_equal(jax.jit(jaxreg.predict)(by_number, X), numbers[expected])
    one_hot = jax.jit(lambda y: jaxreg.fit(X, y, loss="softmax"))(np.eye(3)[y])
    np.testing.assert_array_equal(jaxreg.predict(one_hot, X), expected)


def test_labels_of_equal_value_but_another_type_are_another_program():
    x, y, predict = np.arange(4.0), np.array([0, 1, 0, 1]), jax.jit(jaxreg.predict)
    assert predict(jaxreg.fit(x, y, loss="log_loss"), x).dtype == np.int32
    assert predict(jaxreg.fit(x, y > 0, loss="log_loss"), x).dtype == bool


def test_jit_with_nothing_traced():
    close(jax.jit(lambda: jaxreg.fit([1, 2, 3], [3, 5, 7]).coef)(), [2], rtol=1e-6)


def test_a_new_alpha_or_data_is_not_traced_again():
    chex.clear_trace_counter()
    fit = jax.jit(chex.assert_max_traces(lambda X, y, alpha: jaxreg.fit(X, y, alpha=alpha), n=1))
    for seed in range(2):
        assert fit(*problem(seed=seed), 0.5 * seed).status == Status.OK


@pytest.mark.parametrize("loss", LOSSES)
def test_a_new_alpha_or_data_compiles_nothing(loss):
    jaxreg.fit(*problem(loss), loss=loss, alpha=0.1)
    with compilations() as counts:
        jaxreg.fit(*problem(loss, seed=1), loss=loss, alpha=2)
    assert not counts


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_fifty_row_counts_share_their_programs(loss):
    X, y = problem(loss, m=100_000, n=9)
    with compilations() as counts:
        for m in np.geomspace(1000, 100_000, 50).astype(int):
            jaxreg.predict(jaxreg.fit(X[:m], y[:m], loss=loss), X[:m])
    assert 0 < max(counts.values()) <= 8, counts


@pytest.mark.parametrize("batched", ["X", "y", "sample_weight", "alpha"])
def test_vmap_over_one_argument_at_a_time(x64, batched):
    X, y = problem()
    given = {"X": X, "y": y, "sample_weight": 1.0 + np.arange(200) % 2, "alpha": np.array(0.1)}
    lanes = np.stack([given[batched], given[batched] ** 2])
    models = jax.vmap(lambda value: jaxreg.fit(**given | {batched: value}))(lanes)
    X, y, weight, alpha = (given | {batched: lanes[1]}).values()
    close(jaxreg.predict(models[1], X), reference_output("squared_error", X, y, alpha, 0, weight))


def test_thousands_of_lanes_with_several_targets():
    """Large batches of factorisations side by side can deadlock jaxlib's thread pool."""
    X = np.random.default_rng(0).normal(size=(3000, 30, 5)).astype(np.float32)
    coef = np.arange(10.0).reshape(5, 2)
    models = jax.jit(jax.vmap(jaxreg.fit))(X, X @ coef)
    close(models.coef, np.broadcast_to(coef, (3000, 5, 2)), atol=1e-3)
