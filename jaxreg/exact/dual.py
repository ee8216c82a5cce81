"""A wide array on the host, fitted through the m × m matrix AAᵀ.

With any ridge or none, the answer is a mixture of the rows of A. An intercept absorbs whatever is
taken from every row, so the rows are measured from the heaviest, the anchor, which drops out.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg.arrays import Array, epsilon
from jaxreg.exact import normal, panels
from jaxreg.exact.solution import Solution
from jaxreg.model.features import Features, Layout
from jaxreg.model.losses import SQUARED_ERROR
from jaxreg.model.status import Status
from jaxreg.rows import packing
from jaxreg.rows.fold import Rows
from jaxreg.rows.host import HostRows
from jaxreg.rows.moments import Spec
from jaxreg.rows.penalty import Penalty
from jaxreg.rows.views import Densified

MOST_ROWS = 8192
MOST_SPARSE_ROWS = 1024  # with more, iterating on the sparse matrix is quicker


class Dual(NamedTuple):
    A: panels.Panels
    targets: HostRows  # of the rows of positive weight, as is all that follows
    weight: np.ndarray  # it sums to 1
    anchor: np.ndarray  # 1 for its row, or 0 throughout without an intercept
    kernel: np.ndarray  # of the other rows, less the anchor
    doubt: np.ndarray  # for each of those, a size below which the kernel cannot be trusted

    @property
    def others(self) -> np.ndarray:
        return self.anchor == 0


def solve(
    rows: Rows, spec: Spec, penalty: Penalty, solve_square: Callable[[Rows, Spec], Solution]
) -> Solution | None:
    """None if the rows are not a plain array, or are too close to dependent."""
    if (dual := _prepare(rows, spec)) is None:
        return None
    try:
        if spec.loss is SQUARED_ERROR:
            shares, at_anchor = _least_squares(dual, penalty.alpha)
        else:
            shares, at_anchor = _by_square(dual, spec, solve_square)
    except np.linalg.LinAlgError:
        return None
    theta = _parameters(dual, shares, at_anchor)
    if not np.isfinite(theta).all():
        return None
    is_hidden = (penalty.alpha > 0) & (spec.loss is SQUARED_ERROR)  # by the ridge
    rank, status = np.where(is_hidden, -1, len(dual.kernel)), np.full(len(theta), Status.OK, "i4")
    return Solution(Features(None, dual.A.scaling, spec.layout), theta, status, rank)


def as_square(rows: Rows, spec: Spec) -> tuple[HostRows, Spec] | None:
    """A problem with fewer columns than rows, whose fits give every row the same output."""
    if (dual := _prepare(rows, spec)) is None or len(dual.targets) != rows.count:
        return None
    try:
        _solve(dual.kernel, dual.kernel[:, :0], dual.doubt)
        return _square(dual, spec)
    except np.linalg.LinAlgError:
        return None


def _prepare(rows: Rows, spec: Spec) -> Dual | None:
    if not isinstance(rows, HostRows) or spec.layout.degree > 1 or spec.layout.indicators:
        return None
    X = rows.piece.X.matrix if isinstance(rows.piece.X, Densified) else rows.piece.X
    most = MOST_SPARSE_ROWS if packing.is_sparse(X) else MOST_ROWS * isinstance(X, np.ndarray)
    weight = (rows.weights() / rows.weights().sum()).astype(rows.dtype)
    if len(rows) > most or not (rows.weights() >= 0).all() or (weight > 0).sum() < 2:
        return None
    if (A := panels.measure(X, weight, spec)) is None:
        return None
    targets, weight = rows.with_columns(), weight[A.live]
    targets = HostRows(packing.rows_of(targets.piece, A.live), targets.form, rows.workers)
    anchor = (np.arange(len(weight)) == weight.argmax()) * weight.dtype.type(spec.intercept)
    others, across = anchor == 0, A.kernel @ anchor
    own, across = across @ anchor, across[others]
    kernel = A.kernel[others][:, others] - (across - own)[:, None] - across
    rounding = epsilon(kernel) ** 0.35 * (np.diagonal(A.kernel)[others] + own)
    return Dual(A, targets, weight, anchor, kernel, rounding + 1000 * len(weight) * A.noise**2)


def _solve(matrix: np.ndarray, right: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Raises `LinAlgError` unless the matrix is well above `doubt` in every direction."""
    root, scale = np.sqrt(doubt)[:, None], np.diagonal(matrix)[:, None] ** -0.5
    probes = root * normal.probes(len(matrix), matrix.dtype)
    solved = scale * np.linalg.solve(scale * matrix * scale.T, scale * np.hstack([right, probes]))
    if not np.sum((root * solved[:, right.shape[1] :]) ** 2) < normal.PROBES:
        raise np.linalg.LinAlgError
    return solved[:, : right.shape[1]]


def _least_squares(dual: Dual, alphas: Array) -> tuple[np.ndarray, np.ndarray]:
    """A row's residual is its share of the mixture times alpha / 2w."""
    y, slack = dual.targets.as_block().y, (dual.anchor / dual.weight).sum()
    anchor_y = dual.anchor @ y
    ridge, rise = np.diag(1 / dual.weight[dual.others]) + slack, y[dual.others] - anchor_y
    shares = np.stack([_solve(dual.kernel + a / 2 * ridge, rise, dual.doubt) for a in alphas])
    return shares, anchor_y + alphas[:, None, None] / 2 * slack * shares.sum(axis=1, keepdims=True)


def _square(dual: Dual, spec: Spec) -> tuple[HostRows, Spec]:
    """If AAᵀ = LLᵀ, the few columns of L give the same fits as the many of A, for any loss."""
    square = np.zeros((len(dual.targets), len(dual.kernel)), dual.kernel.dtype)
    square[dual.others] = np.linalg.cholesky(dual.kernel)
    spec = spec._replace(layout=Layout(len(dual.kernel)), storage_epsilon=epsilon(square))
    return dual.targets.with_columns(square), spec._replace(standardize=False)


def _by_square(
    dual: Dual, spec: Spec, solve_square: Callable[[Rows, Spec], Solution]
) -> tuple[np.ndarray, np.ndarray]:
    rows, spec = _square(dual, spec)
    if (found := solve_square(rows, spec)).status.any():
        raise np.linalg.LinAlgError
    theta = found.features.convert(found.theta)
    shares = _solve(dual.kernel, np.hstack(rows.piece.X[dual.others] @ theta[:, :-1]), dual.doubt)
    return np.stack(np.hsplit(shares, len(theta))), theta[:, -1:]


def _parameters(dual: Dual, shares: np.ndarray, at_anchor: np.ndarray) -> np.ndarray:
    """θ, from the other rows' shares `(alphas, others, k)` and the anchor's output."""
    A, mixture = dual.A, -dual.anchor[:, None] * shares.sum(axis=1, keepdims=True)
    mixture[:, dual.others] = shares
    product = A.combine(np.vstack([*mixture.mT, dual.anchor]))
    coef = product[:-1].reshape(len(mixture), -1, product.shape[1]).mT
    anchor_less_mean = product[-1:] + (A.origin - A.scaling.shift) * A.factor
    parts = coef * (A.factor * A.scaling.scale)[:, None], at_anchor - anchor_less_mean @ coef
    return np.concatenate(parts, axis=1)
