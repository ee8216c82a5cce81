"""AAᵀ and products with A, for a wide array on the host, without ever holding A.

A is X in the penalty's units, less an origin near its mean. A panel holds whole columns, so it is
standardised and multiplied in one visit. This is NumPy's work: BLAS forms a symmetric product in
half the steps that XLA takes, and a sparse panel stays sparse.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxreg.arrays import Array
from jaxreg.exact import wide
from jaxreg.model.features import Features, Layout, Scaling
from jaxreg.rows.moments import Guess, Moments, Spec, Sums, conclude
from jaxreg.rows.packing import is_sparse, with_entries

PANEL_ENTRIES = 2**20
DENSEST = 0.08  # of a column that is quicker to multiply as a sparse one

type Index = np.ndarray | slice
type Group = tuple[Index, bool]  # a panel's columns, and whether it stays sparse


class Panels(NamedTuple):
    """A = (X − origin)·factor, on the `live` rows."""

    X: Any
    live: Index
    groups: list[Group]
    origin: np.ndarray
    factor: np.ndarray
    scaling: Scaling  # the mean and the deviation
    kernel: np.ndarray  # AAᵀ
    noise: Array  # the largest rounding of an entry of A

    def combine(self, mixtures: np.ndarray) -> np.ndarray:
        """`mixtures @ A`"""
        product = np.empty((len(mixtures), len(self.origin)), mixtures.dtype)
        for columns, panel in _panels(self.X, self.live, self.groups, mixtures.dtype):
            origin = self.origin[columns]
            if Scaling(origin, self.scaling.scale[columns]).is_near_zero:
                product[:, columns] = mixtures @ panel - np.outer(mixtures.sum(axis=1), origin)
            else:
                product[:, columns] = mixtures @ (panel - origin)
        return product * self.factor


def measure(X: Any, weight: np.ndarray, spec: Spec) -> Panels | None:
    """None for data that is not finite, or whose squares are not. The weights sum to 1."""
    live = slice(None) if weight.all() else np.flatnonzero(weight)
    X, weight, dtype = X.tocsc() if is_sparse(X) else X, weight[live], weight.dtype
    groups = _groups(X, live, weight)
    origin, factor, shift, scale = np.zeros((4, X.shape[1]), dtype)
    kernel, noise = np.zeros((len(weight), len(weight)), dtype), 0
    for columns, panel in _panels(X, live, groups, dtype):
        if not is_sparse(panel):
            origin[columns] = weight @ panel * spec.intercept
            panel = panel - origin[columns]
        powers = weight @ panel, _mean_squares(panel, weight)
        moments = _conclude(powers, origin[columns], spec)
        underflown = panel[:, np.flatnonzero(powers[1] < np.finfo(dtype).tiny ** 0.8)]
        if not moments.valid or abs(underflown).sum():
            return None
        shift[columns], scale[columns] = moments.features.outer
        to_terms = wide.to_terms(moments)
        factor[columns] = to_terms[:-1] / scale[columns]
        kernel += _kernel(panel, factor[columns])
        noise = max(noise, (moments.noise * to_terms).max())
    return Panels(X, live, groups, origin, factor, Scaling(shift, scale), kernel, noise)


def _groups(X: Any, live: Index, weight: np.ndarray) -> list[Group]:
    width = max(PANEL_ENTRIES // X.shape[0], 512)
    if not is_sparse(X):
        return [(slice(start, start + width), False) for start in range(0, X.shape[1], width)]
    # A column that is mostly gaps has a small mean, and so loses nothing by not being centred.
    stored = with_entries(X, np.ones(X.nnz, weight.dtype))
    covered = weight @ (stored if isinstance(live, slice) else stored[live])
    is_full = (np.diff(X.indptr) > DENSEST * X.shape[0]) | (covered > 0.5)
    full = np.flatnonzero(is_full)
    dense: list[Group] = [
        (full[start : start + width], False) for start in range(0, len(full), width)
    ]
    return dense if is_full.all() else [*dense, (np.flatnonzero(~is_full), True)]


def _panels(
    X: Any, live: Index, groups: list[Group], dtype: np.dtype
) -> Iterator[tuple[Index, Any]]:
    for columns, stays_sparse in groups:
        panel = X[:, columns] if isinstance(live, slice) else X[:, columns][live]
        panel = panel.astype(dtype, copy=False)
        yield columns, panel.toarray() if is_sparse(panel) and not stays_sparse else panel


def _mean_squares(panel: Any, weight: np.ndarray) -> np.ndarray:
    if is_sparse(panel):
        return weight @ panel.power(2)
    if (weight == weight[0]).all():  # three times as fast
        return np.einsum("ij,ij->j", panel, panel) * weight[0]
    return np.einsum("i,ij,ij->j", weight, panel, panel)


def _conclude(powers: tuple[Array, Array], origin: np.ndarray, spec: Spec) -> Moments:
    layout, one = Layout(len(origin)), np.ones(1, origin.dtype)
    features = Features(None, Scaling(origin, np.ones_like(origin)), layout)
    sums = Sums(one[0], 1, 0, powers, (one, one), None)
    return conclude(sums, Guess(features, Scaling(one, one)), spec._replace(layout=layout), "none")


def _kernel(panel: Any, factor: np.ndarray) -> np.ndarray:
    """It overwrites the panel, which is a copy by now."""
    if is_sparse(panel):
        panel.data *= np.repeat(factor, np.diff(panel.indptr))
        return (panel @ panel.T).toarray()
    panel *= factor
    return panel @ panel.T
