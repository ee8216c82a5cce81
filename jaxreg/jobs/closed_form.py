"""The textbook's closed forms, as building blocks."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from jaxreg.arrays import Array, namespace
from jaxreg.inputs import arguments, door, raw
from jaxreg.jobs.fit import fit
from jaxreg.model import polynomial
from jaxreg.model.params import Params

MOST_ENTRIES = 2**30


def design_matrix(X: Any, degree: int = 1) -> Array:
    """A column of ones, then the monomials of `X` up to `degree`, in scikit-learn's order.

    >>> jaxreg.design_matrix([[2.0, 3.0]], degree=2).tolist()
    [[1.0, 2.0, 3.0, 4.0, 6.0, 9.0]]
    """
    degree = arguments.whole_number("degree", degree, 1)
    with door.enter(X) as call:
        m, n = raw.parse(X, None, None).X.shape
        arguments.check_size(n, degree, 0, 1)
        if m * polynomial.count(n, degree) > MOST_ENTRIES:
            raise ValueError(
                f"degree={degree} makes a matrix of {m:,} rows by {polynomial.count(n, degree):,} "
                f"terms, too large for the limit of {MOST_ENTRIES:,} entries; "
                f"fit(X, y, degree={degree}) never holds it"
            )
        matrix = raw.dense_matrix(X).astype(np.float64 if call.on_host else call.dtype)
        xp = namespace(matrix)
        return xp.concatenate(
            [xp.ones((m, 1), matrix.dtype), polynomial.expand(matrix, degree)], axis=1
        )


def normal_equation(X: Any, y: Any, alpha: ArrayLike = 0.0) -> Params:
    """The solution of (XᵀX + m·alpha/2·I)·θ = Xᵀy for centred X and y, by `jnp.linalg.solve`.

    These are the parameters of `fit(X, y, alpha=alpha, standardize=False)`.

    >>> jaxreg.normal_equation([-1, 0, 1], [8, 10, 12], alpha=1.0).coef.round(4)
    array([1.1429])
    """
    model = fit(X, y, alpha=alpha, standardize=False)
    return Params(model.coef, model.intercept)


def fit_line(x: Any, y: Any) -> Params:
    """The least-squares line: slope = Σ(x − x̄)(y − ȳ) / Σ(x − x̄)², through (x̄, ȳ).

    With one feature the normal equation is this formula.

    >>> line = jaxreg.fit_line([0, 1, 2, 3], [1, 3, 5, 7])
    >>> line.coef.round(9), line.intercept.round(9)
    (array([2.]), np.float64(1.0))
    """
    if (shape := raw.dense_matrix(x).shape)[1] != 1:
        raise ValueError(
            f"x must be one feature, not of shape {shape}; for more use normal_equation"
        )
    return normal_equation(x, y)
