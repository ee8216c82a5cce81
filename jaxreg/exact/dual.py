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


class Kernel(NamedTuple):
    matrix: np.ndarray  # of the rows less the anchor
    others: np.ndarray  # which rows those are
    anchor: np.ndarray  # 1 for its row, or 0 throughout without an intercept
    doubt: np.ndarray  # for each row, a size below which the matrix cannot be trusted


def solve(
    rows: Rows, spec: Spec, penalty: Penalty, solve_square: Callable[[Rows, Spec], Solution]
) -> Solution | None:
    """None if the rows are not a plain array, or are too close to dependent."""
    if not isinstance(rows, HostRows) or spec.layout.degree > 1 or spec.layout.indicators:
        return None
    X = rows.piece.X.matrix if isinstance(rows.piece.X, Densified) else rows.piece.X
    most = MOST_SPARSE_ROWS if packing.is_sparse(X) else MOST_ROWS * isinstance(X, np.ndarray)
    weight = (rows.weights() / rows.weights().sum()).astype(rows.dtype)
    if len(rows) > most or not (weight >= 0).all() or np.count_nonzero(weight) < 2:
        return None
    if (A := panels.measure(X, weight, spec)) is None:
        return None
    targets, weight = rows.with_columns(np.empty((len(rows), 0))), weight[A.live]
    targets = HostRows(packing.rows_of(targets.piece, A.live), targets.form, rows.workers)
    kernel = _kernel(A, weight, spec.intercept)
    try:
        if spec.loss is SQUARED_ERROR:
            found = _least_squares(kernel, targets.as_block().y, weight, penalty.alpha)
        else:
            found = _by_square(kernel, targets, spec, solve_square)
    except np.linalg.LinAlgError:
        return None

    shares, at_anchor = found  # (alphas, others, k) and (alphas, 1, k)
    mixture = -kernel.anchor[:, None] * shares.sum(axis=1, keepdims=True)
    mixture[:, kernel.others] = shares
    product = A.combine(np.vstack([*mixture.mT, kernel.anchor]))
    coef = product[:-1].reshape(len(mixture), -1, X.shape[1]).mT
    anchor_less_mean = product[-1:] + (A.origin - A.scaling.shift) * A.factor
    intercept = at_anchor - anchor_less_mean @ coef
    theta = np.concatenate([coef * (A.factor * A.scaling.scale)[:, None], intercept], axis=1)
    if not np.isfinite(theta).all():
        return None
    is_hidden = (penalty.alpha > 0) & (spec.loss is SQUARED_ERROR)  # by the ridge
    rank, status = np.where(is_hidden, -1, len(kernel.matrix)), np.full(len(theta), Status.OK)
    return Solution(Features(None, A.scaling, spec.layout), theta, status.astype(np.int32), rank)


def _kernel(A: panels.Panels, weight: np.ndarray, intercept: bool) -> Kernel:
    anchor = (np.arange(len(weight)) == weight.argmax()) * weight.dtype.type(intercept)
    others, across = anchor == 0, A.kernel @ anchor
    own, across = across @ anchor, across[others]
    matrix = A.kernel[others][:, others] - (across - own)[:, None] - across
    rounding = epsilon(matrix) ** 0.35 * (np.diagonal(A.kernel)[others] + own)
    return Kernel(matrix, others, anchor, rounding + 1000 * len(weight) * A.noise**2)


def _solve(matrix: np.ndarray, right: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Raises `LinAlgError` unless the matrix is well above `doubt` in every direction."""
    root, scale = np.sqrt(doubt)[:, None], np.diagonal(matrix)[:, None] ** -0.5
    probes = root * normal.probes(len(matrix), matrix.dtype)
    solved = scale * np.linalg.solve(scale * matrix * scale.T, scale * np.hstack([right, probes]))
    if not np.sum((root * solved[:, right.shape[1] :]) ** 2) < normal.PROBES:
        raise np.linalg.LinAlgError
    return solved[:, : right.shape[1]]


def _least_squares(
    kernel: Kernel, y: np.ndarray, weight: np.ndarray, alphas: Array
) -> tuple[np.ndarray, np.ndarray]:
    """A row's residual is its share of the mixture times alpha / 2w. The shares sum to 0."""
    anchor_y, slack = kernel.anchor @ y, (kernel.anchor / weight).sum()
    ridge, rise = np.diag(1 / weight[kernel.others]) + slack, y[kernel.others] - anchor_y
    shares = np.stack([_solve(kernel.matrix + a / 2 * ridge, rise, kernel.doubt) for a in alphas])
    return shares, anchor_y + alphas[:, None, None] / 2 * slack * shares.sum(axis=1, keepdims=True)


def _by_square(
    kernel: Kernel, targets: HostRows, spec: Spec, solve_square: Callable[[Rows, Spec], Solution]
) -> tuple[np.ndarray, np.ndarray]:
    """If AAᵀ = LLᵀ, the few columns of L give the same fits as the many of A, for any loss."""
    root, size = np.linalg.cholesky(kernel.matrix), len(kernel.matrix)
    square = np.zeros((len(targets), size), root.dtype)
    square[kernel.others] = root
    found = solve_square(
        targets.with_columns(square),
        spec._replace(layout=Layout(size), standardize=False, storage_epsilon=epsilon(square)),
    )
    if found.status.any():
        raise np.linalg.LinAlgError
    theta = found.features.convert(found.theta)
    shares = _solve(kernel.matrix, np.hstack(root @ theta[:, :-1]), kernel.doubt)
    return np.stack(np.hsplit(shares, len(theta))), theta[:, -1:]
