"""The design matrix of a block: its scaled terms, then a column of ones.

Solvers use it through a few products, so sparse columns need never be written out.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.arrays import Array, dot, namespace, static
from jaxreg.model.features import Features, Scaling
from jaxreg.rows.chunk import Block

FEWEST_SPARSE_COLUMNS = 24  # fewer are quicker to write out
PANEL = 64  # columns of a strip of the Gram matrix


class Gram(NamedTuple):
    """ZᵀW[Z, extra], kept as strips of its upper triangle, which takes half the work."""

    strips: list[Array]

    def matrix(self) -> Array:
        if len(self.strips) == 1:
            return self.strips[0]
        xp, width = namespace(*self.strips), self.strips[0].shape[1]
        rows: list[Array] = []
        for strip in self.strips:
            start = width - strip.shape[1]
            mirrored = [above[:, start : start + len(strip)].T for above in rows]
            rows.append(xp.concatenate([*mirrored, strip], axis=1))
        return xp.concatenate(rows)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dense:
    columns: Array
    has_ones: bool = static(default=True)  # whether a last column of ones is implied

    def matrix(self) -> Array:
        xp = namespace(self.columns)
        ones = xp.ones((len(self.columns), int(self.has_ones)), self.columns.dtype)
        return xp.concatenate([self.columns, ones], axis=1)

    def times(self, theta: Array) -> Array:
        """Zθ"""
        if not self.has_ones:
            return dot(self.columns, theta)
        return dot(self.columns, theta[:-1]) + theta[-1]

    def transposed_times(self, values: Array) -> Array:
        """Zᵀ·values"""
        product = dot(values.T, self.columns).T
        return jnp.concatenate([product, values.sum(axis=0)[None]]) if self.has_ones else product

    def chosen(self, terms: Array) -> Dense:
        """Only these columns, and the ones."""
        return Dense(self.columns[:, terms])

    def masked(self, free: Array) -> Dense:
        """With 0 in each column where `free` is 0."""
        return Dense(self.matrix() * free, has_ones=False)

    def rows(self, cut: Callable[[Array], Array]) -> Dense:
        return replace(self, columns=cut(self.columns))

    def squared_norms(self) -> Array:
        """‖z‖² for each row."""
        return (self.columns**2).sum(axis=1) + int(self.has_ones)

    def powers(self, weight: Array) -> tuple[Array, Array]:
        """Σ w·z and Σ w·z² for each column, without the ones."""
        return dot(weight, self.columns), dot(weight, self.columns**2)

    def gram(self, weight: Array, extra: Array | None = None, narrow: bool = False) -> Gram:
        """ZᵀW[Z, extra]. `narrow` multiplies in float32, at twice the speed."""
        dtype = np.dtype(np.float32) if narrow else weight.dtype
        size = self.columns.shape[1] + self.has_ones
        parts = [self.columns, jnp.ones((len(weight), int(self.has_ones)), dtype)]
        parts += [] if extra is None else [extra]
        # The barrier makes XLA write the block once, and not again for each product.
        A = lax.optimization_barrier(jnp.concatenate(parts, axis=1, dtype=dtype))
        unit = jnp.maximum(abs(weight).max(), np.finfo(weight.dtype).tiny) if narrow else 1
        weight = (weight / unit).astype(dtype)
        edges = np.linspace(0, size, min(size // PANEL, 7) + 2).astype(int)
        edges = [0, size] if size < PANEL else [*(edges[:-1] // 16 * 16), size]
        strips = [dot(A.T[i:j] * weight, A[:, i:]) for i, j in itertools.pairwise(edges)]
        return Gram([strip.astype(self.columns.dtype) * unit for strip in strips])


class Sparse(NamedTuple):
    """Dense columns, then sparse ones z = (entry + offset) / scale, then the ones."""

    dense: Dense
    index: Array
    value: Array
    offset: Array
    scale: Array
    live: Array
    ones: Array = 1  # 0 where the intercept is masked

    def matrix(self) -> Array:
        entries = _scatter_rows(self.index, self.value, len(self.scale))
        columns = jnp.where(self.live[:, None], (entries + self.offset) / self.scale, 0)
        return Dense(jnp.concatenate([self.dense.columns, columns], axis=1)).matrix()

    def times(self, theta: Array) -> Array:
        split = self.dense.columns.shape[1]
        coef = theta[split:-1] / self.scale[:, None]
        picked = coef.at[self.index].get(mode="fill", fill_value=0)
        sparse = (picked * self.value[:, :, None]).sum(axis=1) + dot(self.offset, coef)
        return dot(self.dense.columns, theta[:split]) + sparse + self.ones * theta[-1]

    def transposed_times(self, values: Array) -> Array:
        dense = self.dense.transposed_times(values)
        sparse = self._by_column(self.value[:, :, None] * values[:, None, :])
        sparse = (sparse + self.offset[:, None] * dense[-1]) / self.scale[:, None]
        return jnp.concatenate([dense[:-1], sparse, self.ones * dense[-1:]])

    def chosen(self, terms: Array) -> Dense:
        split, count = self.dense.columns.shape[1], len(terms)
        position = jnp.full(split + len(self.scale) + 1, count).at[terms].set(jnp.arange(count))
        entries = _scatter_rows(position[split + self.index], self.value, count)
        columns = (entries + self.offset[terms - split]) / self.scale[terms - split]
        if split:
            columns = jnp.where(terms < split, self.dense.columns[:, terms], columns)
        return Dense(jnp.where(self.live[:, None], columns, 0))

    def masked(self, free: Array) -> Sparse:
        split = self.dense.columns.shape[1]
        scale = jnp.where(free[split:-1] > 0, self.scale, jnp.inf)
        return self._replace(
            dense=Dense(self.dense.columns * free[:split]), scale=scale, ones=free[-1]
        )

    def rows(self, cut: Callable[[Array], Array]) -> Sparse:
        index, value, live = map(cut, (self.index, self.value, self.live))
        return self._replace(dense=self.dense.rows(cut), index=index, value=value, live=live)

    def squared_norms(self) -> Array:
        gap = self.offset / self.scale
        entry = self.value / self.scale.at[self.index].get(mode="fill", fill_value=np.inf)
        sparse = (entry * (entry + 2 * gap[self.index])).sum(axis=1) + (gap**2).sum()
        return (self.dense.columns**2).sum(axis=1) + sparse + self.ones

    def powers(self, weight: Array) -> tuple[Array, Array]:
        # Entries and gaps are summed apart, so that a constant column comes to exactly 0.
        entry = (self.value + self.offset[self.index]) / self.scale[self.index]
        w, live = (jnp.broadcast_to(v[:, None], entry.shape) for v in (weight, self.live))
        count, covered, *sums = self._by_column(jnp.stack([live, w, w * entry, w * entry**2], 2)).T
        gaps = jnp.where(count == self.live.sum(), 0, weight.sum() - covered)
        gap = self.offset / self.scale
        first, second = self.dense.powers(weight)
        return (
            jnp.concatenate([first, sums[0] + gaps * gap]),
            jnp.concatenate([second, sums[1] + gaps * gap**2]),
        )

    def gram(self, weight: Array, extra: Array | None = None, narrow: bool = False) -> Gram:
        split, width, entries = self.dense.columns.shape[1], len(self.scale), self.index.shape[1]
        if entries > width // 12:  # a scatter costs about as much as 150 steps of a product
            return Dense(self.matrix(), has_ones=False).gram(weight, extra, narrow)
        others = self.dense.matrix()
        others = others if extra is None else jnp.concatenate([others, extra], axis=1)
        dense = self.dense.gram(weight, extra).matrix()
        weighted = self.value * weight[:, None]
        mixed = self._by_column(weighted[:, :, None] * others[:, None, :])
        pairs = (self.index[:, :, None], self.index[:, None, :])
        square = jnp.zeros((width, width), weight.dtype)
        square = square.at[pairs].add(weighted[:, :, None] * self.value[:, None, :], mode="drop")
        square += jnp.outer(mixed[:, split], self.offset)
        mixed += jnp.outer(self.offset, dense[split])
        square += jnp.outer(self.offset, mixed[:, split])
        square, mixed = square / jnp.outer(self.scale, self.scale), mixed / self.scale[:, None]
        outer = jnp.concatenate([dense[:, :split], mixed.T[: split + 1], dense[:, split:]], axis=1)
        middle = jnp.concatenate([mixed[:, :split], square, mixed[:, split:]], axis=1)
        return Gram([jnp.concatenate([outer[:split], middle, outer[split:]])])

    def _by_column(self, values: Array) -> Array:
        total = jnp.zeros((len(self.scale), values.shape[2]), values.dtype)
        return total.at[self.index].add(values, mode="drop")


type Design = Dense | Sparse


def design(block: Block, features: Features, basis: Array | None = None) -> Design:
    """Z for this block, or Z·basis. Ignored rows are 0 but for the column of ones."""
    if basis is not None:
        return Dense(dot(design(block, features).matrix(), basis), has_ones=False)
    xp = namespace(block.X, features.outer.shift)
    width = _sparse_width(block, features)
    expands = block.value is not None and features.inner is not None
    if width < FEWEST_SPARSE_COLUMNS or expands or xp is np:
        return Dense(xp.where(block.live[:, None], features.outer(terms(block, features)), 0))
    shift, scale = features.outer
    columns = Scaling(shift[:-width], scale[:-width])(features.monomials(block.X))
    live = block.live[:, None]
    return Sparse(
        Dense(jnp.where(live, columns, 0)),
        index=jnp.where(live, block.index, width).astype(jnp.int32),
        value=jnp.where(live, _values(block), 0),
        offset=(0 if block.base is None else block.base) - shift[-width:],
        scale=scale[-width:],
        live=block.live,
    )


def terms(block: Block, features: Features) -> Array:
    """The monomials and indicators of a block, written out and not yet scaled."""
    if block.index is None:
        return features.monomials(block.X)
    sparse = _scatter_rows(block.index, _values(block), _sparse_width(block, features))
    if block.value is not None:
        return features.monomials(sparse + block.base)
    return namespace(sparse).concatenate([features.monomials(block.X), sparse], axis=1)


def _sparse_width(block: Block, features: Features) -> int:
    if block.index is None:
        return 0
    return features.layout.indicators if block.value is None else features.layout.numbers


def _values(block: Block) -> Array:
    if block.value is None:
        return namespace(block.index).ones(np.shape(block.index), block.weight.dtype)
    return block.value


def _scatter_rows(index: Array, value: Array, width: int) -> Array:
    rows = np.arange(len(index))[:, None]
    if namespace(index, value) is jnp:
        return jnp.zeros((len(index), width), value.dtype).at[rows, index].add(value, mode="drop")
    matrix = np.zeros((len(index), width + 1), value.dtype)
    matrix[rows, np.clip(index, 0, width)] = value
    return matrix[:, :width]
