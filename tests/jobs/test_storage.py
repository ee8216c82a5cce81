import datetime
import json
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import jaxreg
from tests.support import close, problem

X, y = problem()
CLASS = problem("softmax")[1]
TABLE = pd.DataFrame(
    {'a "b"\n': X[:, 0], "größe": np.array(["s", "m", "日本"])[CLASS], "hour": np.arange(200) % 4}
)
KINDS = {
    "polynomial": lambda: (X, jaxreg.fit(X, np.c_[y, -y], degree=3, alpha=0.1)),
    "table": lambda: (TABLE, jaxreg.fit(TABLE, y, categorical=["hour"], degree=2)),
    "path": lambda: (X, jaxreg.path(X, CLASS, loss="poisson", alphas=[0, 1])),
    "trained": lambda: (X, jaxreg.train(X, y, epochs=2).model),
    "float32": lambda: (X, jax.jit(lambda alpha: jaxreg.fit(X, y, alpha=alpha))(0.1)),
    "jax": lambda: (jnp.asarray(X), jaxreg.fit(jnp.asarray(X), y)),
    "booleans": lambda: (X, jaxreg.fit(X, CLASS > 0, loss="log_loss")),
    **{
        f"labels of {type(labels[0]).__name__}": lambda labels=labels: (
            X,
            jaxreg.fit(X, labels[CLASS], loss="softmax"),
        )
        for labels in (
            np.array(["no", "yes", "<b>"]),
            np.array([b"a", b"b", b"\xff"]),
            np.arange(3).astype("datetime64[D]"),
            np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
        )
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_round_trip(tmp_path, kind):
    data, model = KINDS[kind]()
    jaxreg.save(model, tmp_path / "model")
    loaded = jaxreg.load(str(tmp_path / "model"))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert loaded.schema == model.schema
    np.testing.assert_array_equal(
        jaxreg.predict(loaded, data), jaxreg.predict(model, data), strict=True
    )


def test_a_custom_loss_is_left_out(tmp_path):
    model = jaxreg.fit(X, y, loss=optax.huber_loss)
    jaxreg.save(model, tmp_path / "model")
    loaded = jaxreg.load(tmp_path / "model")
    assert np.array_equal(jaxreg.predict(loaded, X), jaxreg.predict(model, X))
    for job in (jaxreg.evaluate, jaxreg.summary):
        with pytest.raises(ValueError, match="custom loss"):
            job(loaded, X, y)


def test_a_file_of_version_1():
    """It is the fit to price = 1 + 2·x + x² + 5·(colour is red)."""
    model = jaxreg.load(Path(__file__).with_name("version-1.jaxreg"))
    assert model.feature_names == ("x", "x^2", "colour[red]")
    close([model.intercept, *model.coef], [1, 2, 1, 5])
    close(
        jaxreg.predict(model, pd.DataFrame({"colour": ["red", "blue"], "x": [10, 10]})), [126, 121]
    )


def test_a_failed_save_loses_nothing(tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_text("old")
    path.chmod(0o600)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(np, "savez", lambda *_, **__: 1 / 0)
        jaxreg.save(jaxreg.fit(X, y), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    jaxreg.save(jaxreg.fit(X, y), path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_bad_files(tmp_path):
    path = tmp_path / "model.npz"
    jaxreg.save(jaxreg.fit(X, y), path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    newer = json.dumps(json.loads(arrays["header"].tobytes()) | {"version": 2}).encode()
    for write, words in [
        *((lambda n=n: path.write_bytes(whole[:n]), "truncated") for n in (0, 3, 500, -1)),
        (lambda: path.write_bytes(pickle.dumps([1])), "not a jaxreg model"),
        (lambda: np.savez(path, a=[1]), "not a jaxreg model"),
        (lambda: np.savez(path, **arrays | {"header": np.frombuffer(newer, np.uint8)}), "newer"),
        (lambda: np.savez(path, **arrays | {"theta": np.ones(3)}), "damaged"),
        (lambda: np.savez(path, **arrays | {"theta": np.array([print])}), "damaged"),
    ]:
        write()
        with pytest.raises(ValueError, match=words):
            jaxreg.load(path)
