"""A wide array, turned into a square one a panel of columns at a time.

With AAᵀ = U·S²·Uᵀ, the m columns of U·S give the same fits as the n of A, for any loss and any
ridge. A panel holds whole columns, so it is standardised and multiplied while it is in the cache,
and A is never held.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, compiled, dot, epsilon
from jaxreg.exact import wide
from jaxreg.exact.solution import Solution
from jaxreg.model.features import Features, Layout, Scaling
from jaxreg.rows import packing
from jaxreg.rows.chunk import Chunk
from jaxreg.rows.fold import Rows
from jaxreg.rows.host import HostRows
from jaxreg.rows.moments import Spec, measure
from jaxreg.rows.views import Densified

PANEL_ENTRIES = 2**18
MOST_ROWS = 8192
MOST_SPARSE_ROWS = 1024  # with more, iterating on the sparse matrix is quicker


class Panel(NamedTuple):
    """A is (X − shift)·factor."""

    shift: Array
    scale: Array
    factor: Array


def solve(
    rows: Rows, spec: Spec, solve_square: Callable[[Rows, Spec], Solution]
) -> Solution | None:
    """None if the rows are not a plain array, or are too close to dependent."""
    if not isinstance(rows, HostRows) or spec.layout.degree > 1 or spec.layout.indicators:
        return None
    X, (m, n) = _by_columns(rows.piece.X), rows.piece.X.shape
    if X is None or m > (MOST_SPARSE_ROWS if packing.is_sparse(X) else MOST_ROWS):
        return None
    form = rows.form._replace(terms=m, sparse=False, is_matrix=False)
    width = min(max(PANEL_ENTRIES >> m.bit_length(), 256), 1 << (n - 1).bit_length())
    starts, narrow = range(0, n, width), spec._replace(layout=Layout(width))

    def on_panels(program: Callable[..., Array], *per_panel: list[Array]) -> Iterator[Array]:
        def work(start: int, *args: Array) -> Array:
            columns = _dense(X[:, start : start + width])
            panel = packing.empty_window(m, width, rows.dtype, False).matrix()
            panel[:, : columns.shape[1]], panel[:, columns.shape[1] :] = columns, 0
            return program(packing.whole(rows.piece._replace(X=panel), form).as_one_block(), *args)

        tasks = (functools.partial(work, *args) for args in zip(starts, *per_panel, strict=True))
        return rows.workers.run(tasks, len(starts) > 2)

    panels, kernel, noise = [], 0, 0
    for panel, part, rounding in on_panels(functools.partial(_measure, spec=narrow)):
        panels.append(panel)
        kernel, noise = kernel + part, np.maximum(noise, rounding)
    root = np.sqrt(rows.weights() / rows.weights().sum()).astype(rows.dtype)
    if not np.isfinite(noise + np.trace(kernel) + root.sum()):
        return None
    values, vectors, real = wide.eigen(kernel, root, spec.intercept)
    if not real.any() or values[real].min() < epsilon(values) ** 0.35 * values[-1] + 1000 * noise:
        return None

    lengths = np.sqrt(np.where(real, values, 1))
    square = vectors * (real * lengths) / np.where(root > 0, root, np.inf)[:, None]
    found = solve_square(
        HostRows(rows.piece._replace(X=square), form, rows.workers),
        spec._replace(layout=Layout(m), standardize=False, storage_epsilon=epsilon(square)),
    )
    if found.status.any():
        return None
    theta = found.features.convert(found.theta)
    mixture = (root[:, None] * vectors * (real / lengths)) @ theta[:, :-1]
    mean = (root**2 * spec.intercept)[None]
    combine = functools.partial(_combine, np.concatenate([mixture.mT.reshape(-1, m), mean]))
    product = np.concatenate([*on_panels(combine, panels)], axis=1)[:, :n]
    shift, scale, factor = (np.concatenate(parts)[:n] for parts in zip(*panels, strict=True))
    coef, drift = product[:-1].reshape(len(theta), -1, n).mT, product[-1:]
    theta = np.concatenate([coef * (factor * scale)[:, None], theta[:, -1:] - drift @ coef], axis=1)
    rank = np.full(len(theta), real.sum())
    return Solution(Features(None, Scaling(shift, scale), spec.layout), theta, found.status, rank)


def _by_columns(X: Any) -> Any:
    """X in a form that can be cut by columns, if it has one."""
    X = X.matrix if isinstance(X, Densified) else X
    return X.tocsc() if packing.is_sparse(X) else X if isinstance(X, np.ndarray) else None


def _dense(columns: Any) -> np.ndarray:
    return np.asarray(Densified(columns.T)).T if packing.is_sparse(columns) else columns


@functools.partial(compiled, static_argnames="spec")
def _measure(chunk: Chunk, spec: Spec) -> tuple[Panel, Array, Array]:
    """The panel, its part of AAᵀ, and the square of its largest rounding: NaN for bad data."""
    moments = measure(chunk, spec, "none")
    (shift, scale), to_terms = moments.features.outer, wide.to_terms(moments)
    panel = Panel(shift, scale, to_terms[:-1] / scale)
    A = _columns(chunk, panel) * jnp.sqrt(chunk.block(0).weight / moments.weight)[:, None]
    return (
        panel,
        dot(A, A.T),
        jnp.where(moments.valid, (moments.noise * to_terms).max() ** 2, jnp.nan),
    )


@compiled
def _combine(mixtures: Array, chunk: Chunk, panel: Panel) -> Array:
    return dot(mixtures, _columns(chunk, panel))


def _columns(chunk: Chunk, panel: Panel) -> Array:
    block = chunk.block(0)
    return jnp.where(block.live[:, None], (block.X - panel.shift) * panel.factor, 0)
