"""The design of a whole matrix on the host, multiplied as it is stored.

For XLA, the rows of a sparse matrix must be padded to one length, and even then SciPy multiplies
several times faster. So the passes that a solver repeats take their products here.
"""

import functools
from typing import Any

import numpy as np

from jaxreg.model.features import Scaling
from jaxreg.rows.packing import less_base, with_entries


def times(X: Any, scaling: Scaling, theta: np.ndarray) -> np.ndarray:
    """Zθ. The shift is applied afterwards, so it must not be far from zero."""
    coef = theta[:-1] / scaling.scale[:, None]
    output = X @ coef
    output += theta[-1] - np.einsum("i,ik->k", scaling.shift, coef)
    return output


class Matrix:
    """A CSR matrix, in which the rows of weight 0 are emptied."""

    def __init__(self, X: Any, weight: np.ndarray) -> None:
        self.X, self.weight, self.live = X.astype(np.float64, copy=False), weight, weight > 0
        if not self.live.all():
            self.X = with_entries(X, np.where(_by_entry(X, self.live), self.X.data, 0))

    def times(self, scaling: Scaling, theta: np.ndarray) -> np.ndarray:
        return times(*self._near_zero(scaling), theta)

    def transposed_times(self, scaling: Scaling, values: np.ndarray) -> np.ndarray:
        """Zᵀ·values, for values that are 0 in the rows of weight 0."""
        X, (shift, scale) = self._near_zero(scaling)
        total = values.sum(axis=0)
        return np.vstack([(X.T @ values - np.outer(shift, total)) / scale[:, None], total])

    def powers(self, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
        """Σ w·z and Σ w·z². Entries and gaps are summed apart, so a constant column gives 0."""
        (shift, scale), column = scaling, self.X.indices.astype(np.intp)
        by_column = functools.partial(np.bincount, column, minlength=len(shift))
        weight, gap = _by_entry(self.X, self.weight), -shift / scale
        entry = np.where(weight > 0, (self.X.data - shift[column]) / scale[column], 0)
        is_full = by_column(weight > 0) == self.live.sum()
        gaps = np.where(is_full, 0, self.weight.sum() - by_column(weight))
        weight *= entry
        return by_column(weight) + gaps * gap, by_column(weight * entry) + gaps * gap**2

    def gram(self, scaling: Scaling, weight: np.ndarray, terms: Any = None) -> np.ndarray:
        """ZᵀWZ, of all the terms or of these, and the ones."""
        (X, base), (shift, scale) = self._less_base, scaling
        shift = shift - base
        if terms is not None:
            X, shift, scale = X[:, terms], shift[terms], scale[terms]
        X, gap = with_entries(X, X.data / scale[X.indices]), -shift / scale
        total, sums = weight.sum(), X.T @ weight
        square = X.T.tocsr() @ with_entries(X, X.data * _by_entry(X, weight))
        square = square.toarray() + np.outer(sums, gap)
        sums = sums + total * gap
        return np.block([[square + np.outer(gap, sums), sums[:, None]], [sums, total]])

    def _near_zero(self, scaling: Scaling) -> tuple[Any, Scaling]:
        if scaling.is_near_zero:
            return self.X, scaling
        X, base = self._less_base
        return X, scaling._replace(shift=scaling.shift - base)

    @functools.cached_property
    def _less_base(self) -> tuple[Any, np.ndarray]:
        return less_base(self.X, self.live)


def _by_entry(X: Any, per_row: np.ndarray) -> np.ndarray:
    return np.repeat(per_row, np.diff(X.indptr))
