import itertools
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jaxreg
from jaxreg.rows import resident
from tests.support import LOSSES, NIST, close, nist, nist_digits, problem


class Chunks:
    """Cuts arrays at the given rows, and counts its passes."""

    def __init__(self, *arrays, cuts=(0, 1, 1, 77)):
        self.arrays, self.edges, self.passes = arrays, [0, *cuts, None], 0

    def __call__(self):
        self.passes += 1
        return (tuple(a[i:j] for a in self.arrays) for i, j in itertools.pairwise(self.edges))


def streamed(*arrays, **options):
    return jaxreg.stream(Chunks(*arrays, **options))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("options", [{}, {"degree": 2, "alpha": 0.01, "l1_ratio": 0.5}])
def test_equals_memory_when_sorted_by_target(loss, options):
    X, y = problem(loss)
    X, y, weight = X[y.argsort()], np.sort(y), np.arange(200) % 3
    expected = jaxreg.fit(X, y, loss=loss, sample_weight=weight, **options)
    found = jaxreg.fit(streamed(X, y, weight), loss=loss, **options)
    close(*(jaxreg.predict(model, X, raw=True) for model in (found, expected)), atol=1e-9)
    scores = jaxreg.evaluate(expected, X, y, sample_weight=weight)
    for name, score in jaxreg.evaluate(found, streamed(X, y, weight)).items():
        close(score, scores[name])


@pytest.mark.parametrize("name", NIST)
def test_nist_keeps_its_digits(data_folder, name):
    X, y, certified, _ = nist(data_folder, name)
    assert nist_digits(jaxreg.fit(streamed(X, y, cuts=(1, 2)), **NIST[name]), name, certified) >= 11


def test_passes_do_not_grow_with_alphas_or_folds():
    X, y = problem(m=150_000)
    jaxreg.fit(jaxreg.stream(chunks := Chunks(X, y, cuts=(10, 99_000))))
    assert chunks.passes == 1
    for folds, alphas in [(2, [0.1]), (9, np.geomspace(1e-6, 1, 30))]:
        cv = jaxreg.cross_validate(
            jaxreg.stream(chunks := Chunks(X, y)), folds=folds, alphas=alphas
        )
        assert chunks.passes == 3
        close(cv.predictions, jaxreg.cross_validate(X, y, folds=folds, alphas=alphas).predictions)


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_every_job(loss):
    X, y = problem(loss)
    for job in (
        lambda *data: jaxreg.path(*data, loss=loss, alphas=[0, 1]).coef,
        lambda *data: jaxreg.cross_validate(*data, loss=loss, alphas=[0, 1]).fold_loss,
        lambda *data: jaxreg.summary(jaxreg.fit(X, y, loss=loss), *data).stderr,
        lambda *data: jaxreg.train(*data, loss=loss, epochs=3, validation=0.2).history.coef,
    ):
        close(job(streamed(X, y)), job(X, y), rtol=1e-8)


@pytest.mark.parametrize(
    "options", [{"sampling": "ordered", "batch_size": 8}, {"batch_size": None}]
)
def test_descent_through_small_buffers(monkeypatch, options):
    X, y = problem("log_loss", m=203)
    options = options | {
        "loss": "log_loss",
        "epochs": 3,
        "validation": 0.25,
        "eval_every": 7,
        "learning_rate": 0.1,
    }
    expected = jaxreg.train(X, y, **options)
    monkeypatch.setattr(resident, "BUFFER_ENTRIES", 200)
    found = jaxreg.train(streamed(X, y), **options)
    close(found.history.coef, expected.history.coef)
    close(found.history.validation_loss, expected.history.validation_loss)


def test_default_descent_on_a_sorted_stream(monkeypatch):
    X, y = problem(m=3000)
    X, y = X[y.argsort()], np.sort(y)
    monkeypatch.setattr(resident, "BUFFER_ENTRIES", 3000)
    models = jaxreg.train(streamed(X, y)).model, jaxreg.fit(X, y)
    close(*(jaxreg.evaluate(model, X, y)["r2"] for model in models), atol=0.005)


def test_tables_with_a_late_level_and_sparse_chunks():
    X, y = problem()
    table = pd.DataFrame({"x": X[:, 0], "kind": ["b", "c"] * 95 + ["a"] * 10, "y": y})
    model = jaxreg.fit(jaxreg.stream(lambda: [(table[:99], "y"), (table.iloc[99:, ::-1], "y")]))
    close(model.coef, jaxreg.fit(table, "y").coef)
    matrix = sparse.random_array((200, 30), density=0.2, rng=0, format="csr")
    close(jaxreg.fit(streamed(matrix, y)).coef, jaxreg.fit(matrix.toarray(), y).coef)


def test_a_reused_buffer():
    X, y = problem(m=300_000)

    def chunks():
        buffer = np.empty((1000, 4))
        for start in range(0, len(y), 1000):
            buffer[:] = X[start : start + 1000]
            yield buffer, y[start : start + 1000]

    close(jaxreg.fit(jaxreg.stream(chunks)).coef, jaxreg.fit(X, y).coef)


def test_memory_maps(tmp_path, monkeypatch):
    X, y = problem(m=3000)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    close(jaxreg.fit(mapped, y).coef, jaxreg.fit(X, y).coef)
    options = {"sampling": "ordered", "epochs": 2, "learning_rate": 0.01, "validation": 0.1}
    expected = jaxreg.train(X, y, **options)
    monkeypatch.setattr(resident, "BUFFER_ENTRIES", 3000)
    monkeypatch.setattr(resident, "MOST_MAPPED_ENTRIES", 3000)
    close(jaxreg.train(mapped, y, **options).history.coef, expected.history.coef)


def test_faults_name_the_chunk_and_row():
    X, y = problem("log_loss")
    spent, dirty = Chunks(X, y)(), X.copy()
    dirty[80, 2] = np.inf
    for source, words in [
        (lambda: spent, "run dry"),
        (Chunks(dirty, y), "column 2, first in row 3 of chunk 4"),
        (lambda: [(X, y), (X[:, :3], y)], "chunk 1 has other columns"),
        (lambda: [(X, y), (X, y[1:])], "in chunk 1"),
        (lambda: [X], "chunk 0 must be"),
        (list, "no rows"),
    ]:
        with pytest.raises(ValueError, match=words):
            jaxreg.fit(jaxreg.stream(source), loss="log_loss")


def test_the_users_exception_passes_unchanged():
    X, y = problem(m=200_000)
    error, before = ValueError("mine"), set(threading.enumerate())

    def chunks():
        yield X, y
        raise error

    with pytest.raises(ValueError) as caught:
        jaxreg.fit(jaxreg.stream(chunks))
    assert caught.value is error and set(threading.enumerate()) <= before


def test_progress(capsys):
    jaxreg.fit(streamed(*problem()), progress=True)
    assert "pass 1" in (shown := capsys.readouterr().err) and "rows" in shown
