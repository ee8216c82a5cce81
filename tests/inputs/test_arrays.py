import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from tests.support import close, problem, reference_output

X, Y = np.array([[1.0, 2], [2, 1], [3, 5], [4, 4]]), np.array([1.0, 2, 4, 3])


def changed(values, position, value):
    values = values.copy()
    values[position] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[:3]}, r"X has 4 rows, so y must have shape \(4,\)"),
        ({"y": None}, "y is missing"),
        ({"X": X[None]}, "rows by features"),
        ({"X": 3.0}, "rows by features"),
        ({"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"X": X[:, :0]}, "no columns"),
        ({"X": [[1, 2], [3], [4, 5], [6, 7]]}, "not rectangular"),
        ({"X": changed(X, (2, 1), np.nan)}, r"1 missing value \(NaN\) in column 1, first in row 2"),
        (
            {"X": changed(X, (0, 0), np.inf), "degree": 2},
            "infinite value .* column 0, first in row 0",
        ),
        ({"X": jnp.asarray(changed(X, 3, np.nan))}, "first in row 3"),
        ({"X": [[1, 2], [3, None], [4, 5], [6, 7]]}, "column 1, first in row 1"),
        ({"y": changed(Y, 1, np.nan)}, "y has 1 missing value .* row 1"),
        ({"X": np.ma.masked_equal(X, 5)}, "masked entries, first in row 2"),
        ({"y": np.ma.masked_equal(Y, 2)}, "y has 1 masked"),
        ({"X": X * 1j}, "complex"),
        ({"X": X.astype(str)}, "text"),
        ({"X": X.astype("datetime64[D]", casting="unsafe")}, "dates"),
        ({"y": list("abab")}, "log_loss"),
        ({"sample_weight": [1, 1, -1, 1]}, "negative .* row 2"),
        ({"sample_weight": [1, np.nan, 1, 1]}, "sample_weight has 1 missing"),
        ({"sample_weight": [0] * 4}, "zero for every row"),
        ({"sample_weight": [1, 1]}, "sample_weight must have shape"),
        ({"alpha": -1}, "alpha must be finite and not negative"),
        ({"alpha": np.nan}, "alpha must be finite"),
        ({"alpha": [1, 2]}, "alpha must be one number"),
        ({"l1_ratio": 1.5}, "l1_ratio must be between 0 and 1"),
        ({"degree": 0}, "degree must be at least 1"),
        ({"degree": 1.5}, "degree must be a whole number"),
        ({"degree": 10**9}, "degree=.* above the limit"),
        ({"X": np.ones((4, 100)), "degree": 10}, "expands 100 features into"),
        ({"standardize": "no"}, "True or False"),
        ({"loss": "hinge"}, "unknown loss 'hinge'"),
        ({"loss": lambda o, y: ((o - y) ** 2).mean()}, "one value per row"),
        ({"loss": "log_loss", "y": [1] * 4}, "only one class"),
        ({"loss": "log_loss", "y": [0, 1, 2, 0]}, '"softmax"'),
        ({"loss": "log_loss", "y": [0, 1, np.nan, 0]}, "missing label .* row 2"),
        ({"loss": "log_loss", "y": ["a", None, "b", "a"]}, "missing label .* row 1"),
        ({"loss": "log_loss", "y": [0, 1, 2, 0], "classes": [0, 1]}, "label 2 in row 2"),
        ({"loss": "poisson", "y": [1, -2, 1, 1]}, "row 1 is negative"),
        ({"classes": [0, 1]}, "classes is only for"),
        ({"init": jaxreg.fit(X[:, 0], Y)}, "init has other features"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(**{"X": X, "y": Y} | arguments)


def test_bad_input_to_a_model():
    model = jaxreg.fit(X, Y)
    with pytest.raises(ValueError, match="1 feature, but 2 are expected"):
        jaxreg.predict(model, [1, 2])
    with pytest.raises(ValueError, match="column 0, first in row 1"):
        jaxreg.predict(model, [[1, 2], [np.nan, 1]])
    with pytest.raises(ValueError, match="y has 1 missing"):
        jaxreg.evaluate(model, X, changed(Y, 0, np.nan))
    with pytest.raises(ValueError, match="predict_proba needs"):
        jaxreg.predict_proba(model, X)
    assert jaxreg.predict(model, X[:0]).shape == (0,)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


LAYOUTS = {
    "read-only": read_only,
    "column order": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "inside another": lambda X: np.r_[0, 0, 0, X.ravel()][3:].reshape(X.shape),
    "big-endian": lambda X: X.astype(">f8"),
    **{
        np.dtype(t).name: lambda X, t=t: X.astype(t)
        for t in (np.float32, np.float16, jnp.bfloat16, np.longdouble, np.int64, np.int8)
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("m", [50, 300_001])
def test_any_layout_or_dtype_gives_the_same_fit(layout, m):
    X, y = problem(m=m, n=5, units=False)
    X = (10 * X).round()
    held = LAYOUTS[layout](X)
    close(jaxreg.predict(jaxreg.fit(held, y), held), reference_output("squared_error", X, y))
    np.testing.assert_array_equal(held.astype(float), X)


def test_a_rare_class_is_found():
    x = np.random.default_rng(0).normal(size=5000)
    y = np.where(np.arange(5000) == 1234, "rare", np.where(x > 0, "a", "b"))
    assert jaxreg.fit(x, y, loss="softmax", alpha=1).classes.tolist() == ["a", "b", "rare"]


def test_ignored_rows_may_lack_their_label():
    model = jaxreg.fit(
        [0] * 5, [0, 1, 1, 1, np.nan], loss="log_loss", sample_weight=[1, 1, 1, 1, 0]
    )
    close(model.intercept, np.log(3))


@pytest.mark.parametrize("m", [255, 256, 257])
def test_a_class_with_one_row_is_found(m):
    y = np.arange(m) == 1
    model = jaxreg.fit(np.zeros(m), y, loss="log_loss")
    close(model.intercept, -np.log(m - 1))
