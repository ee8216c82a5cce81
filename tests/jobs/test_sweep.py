import itertools

import jax
import numpy as np
import optax
import pytest

import jaxreg
from jaxreg import Status
from tests.support import close, problem


@pytest.mark.parametrize("loss", ["squared_error", "softmax"])
def test_each_lane_equals_its_own_run(loss):
    X, y = problem(loss)
    axes = {
        "batch_size": [7, None],
        "learning_rate": [0.05, optax.linear_schedule(0.2, 0, 50), None],
        "alpha": [0, 0.5],
    }
    shared = {
        "loss": loss,
        "validation": 0.25,
        "patience": 1,
        "epochs": 25,
        "key": jax.random.key(2),
    }
    grid = jaxreg.sweep(X, y, **axes, **shared)
    lanes = [*itertools.product(*axes.values())]
    assert [*zip(*grid.settings.values(), strict=True)] == lanes
    for lane, found, score in zip(lanes, grid.runs, grid.loss, strict=True):
        run = jaxreg.train(X, y, **dict(zip(axes, lane, strict=True)), **shared)
        close(found.history.coef, run.history.coef)
        close(found.model.coef, run.model.coef)
        close([score, found.steps], [run.history.validation_loss.min(), run.steps])
    close(grid.model.coef, grid.runs[grid.loss.argmin()].model.coef)
    assert "schedule 1" in repr(grid)


def test_a_diverged_lane_disturbs_no_other():
    X, y = problem()
    grid = jaxreg.sweep(X, y, learning_rate=[10, 0.05])
    assert (grid.status.tolist(), grid.loss[0], grid.best) == (
        [Status.DIVERGED, Status.OK],
        np.inf,
        1,
    )
    close(grid.model.coef, jaxreg.train(X, y, learning_rate=0.05).model.coef)
    with pytest.raises(jaxreg.FitError, match="all 2 lanes"):
        jaxreg.sweep(X, y, learning_rate=[10, 20])


def test_a_large_grid_runs_in_pieces():
    X, y = problem(m=64, n=300, units=False)
    rates = np.geomspace(1e-5, 1e-3, 301)
    grid = jaxreg.sweep(X, y, learning_rate=rates, epochs=2)
    for lane in (0, 150, 300):
        close(
            grid.runs[lane].model.coef,
            jaxreg.train(X, y, learning_rate=rates[lane], epochs=2).model.coef,
        )


def test_lanes_on_a_memory_map_that_is_read_in_buffers(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxreg.rows.resident.MOST_MAPPED_ENTRIES", 0)
    monkeypatch.setattr("jaxreg.rows.resident.BUFFER_ENTRIES", 2**10)
    X, y = problem(m=600)
    np.save(tmp_path / "X.npy", X)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    grid = jaxreg.sweep(X, y, batch_size=[8, 20], learning_rate=[0.01, 0.05], epochs=3)
    for found, size, rate, _ in zip(grid.runs, *grid.settings.values(), strict=True):
        run = jaxreg.train(X, y, batch_size=size, learning_rate=rate, epochs=3)
        close(found.model.coef, run.model.coef)


def test_under_jit(x64):
    X, y = problem()

    def grid(X, rates):
        schedules = [*rates, jaxreg.inverse_time(rates[0], 1)]
        return jaxreg.sweep(X, y, learning_rate=schedules, batch_size=[8, 64], epochs=4)

    found, expected = (f(X, np.array([0.05, 10])) for f in (jax.jit(grid), grid))
    close(found.loss, expected.loss)
    close(found.model.coef, expected.model.coef)
    assert found.settings["batch_size"] == [8, 8, 8, 64, 64, 64]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"learning_rate": []}, "learning_rate"),
        ({"batch_size": []}, "batch_size"),
        ({"alpha": []}, "alpha"),
        ({"batch_size": [4, 0]}, "batch_size"),
        ({"learning_rate": [0.1, -1]}, "learning_rate"),
        ({"alpha": [0, 1]}, "validation"),
        ({"learning_rate": np.ones(10**6)}, "lanes"),
    ],
)
def test_impossible_arguments(options, words):
    with pytest.raises(ValueError, match=words):
        jaxreg.sweep(*problem(), **options)
