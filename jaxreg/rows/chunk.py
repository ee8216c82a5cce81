"""A chunk is the rows that one compiled call sees. It works through them a block at a time."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.arrays import Array, Tree, namespace, static
from jaxreg.rows.window import Window, Windows

SAMPLE_ROWS = 32


class Piece(NamedTuple):
    """Arrays with one entry per row, as they are stored."""

    X: Any  # (m, numbers)
    y: Any = None  # (m, k), or (m, 1) class indices
    weight: Any = None  # (m, 1)
    # The columns that are mostly zero: for each row, where its entries are and what they hold.
    # An index past the last column is padding. Without `value`, every entry is 1.
    index: Any = None  # (m, entries)
    value: Any = None  # (m, entries)


class Largest(NamedTuple):
    """A part of a statistic that merges by taking the greater. It is never negative."""

    value: Array


def merge(a: Tree, b: Tree) -> Tree:
    """The statistic of two sets of rows."""

    def leaf(a: Any, b: Any) -> Any:
        return Largest(namespace(*a, *b).maximum(*a, *b)) if isinstance(a, Largest) else a + b

    return jax.tree.map(leaf, a, b, is_leaf=lambda part: isinstance(part, Largest))


class Block(NamedTuple):
    """A few rows in the working dtype. A row that is not `live` may hold anything, even NaN."""

    X: Array
    y: Array
    weight: Array  # (rows,)
    live: Array  # (rows,)
    index: Array  # this and the next two may be None, as in a `Piece`
    value: Array
    base: Array  # added to each sparse column in every row

    def all_live(self) -> Block:
        """For results by row, which rows of weight 0 get too."""
        return self._replace(live=jnp.ones_like(self.live))

    def total(self, values: Array) -> Array:
        """Σ wᵢ·valuesᵢ over the rows."""
        return self.weigh(values).sum(axis=0)

    def weigh(self, values: Array) -> Array:
        """wᵢ·valuesᵢ, and 0 where a row is ignored."""
        per_row = (-1,) + (1,) * (values.ndim - 1)
        return jnp.where(self.live.reshape(per_row), values, 0) * self.weight.reshape(per_row)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Chunk:
    """Rows in JAX's reach. Its `count` is a leaf, so one program serves any number of rows."""

    piece: Piece
    block_rows: int = static()
    dtype: np.dtype = static()
    classes: int = static(default=0)  # if not 0, y is an index to spread over this many columns
    used: Array | None = None  # how many rows hold data; None if all do
    order: Array | None = None  # if given, the chunk is these rows of the piece
    base: Array | None = None
    devices: int = static(default=1)  # how many a traced chunk's rows are split over

    @property
    def capacity(self) -> int:
        return self.piece.X.shape[0] if self.order is None else len(self.order)

    @property
    def count(self) -> Array:
        return self.capacity if self.used is None else self.used

    @property
    def is_sparse(self) -> bool:
        return self.piece.index is not None

    def only(self, rows: np.ndarray) -> Chunk:
        """These rows, left where they are."""
        order = np.zeros(self.capacity, np.int32)
        order[: len(rows)] = rows if self.order is None else self.order[rows]
        return replace(self, order=order, used=len(rows))

    def as_one_block(self) -> Chunk:
        return replace(self, block_rows=self.capacity)

    def sum(self, statistic: Callable[..., Tree], *args: Tree, **options: Any) -> Tree:
        """Add up `statistic(block, *args, **options)` over the blocks."""
        return self.sum_to(self.count, functools.partial(statistic, **options), *args)

    def sum_to(self, end: Array, of_block: Callable[..., Tree], *args: Tree) -> Tree:
        """`sum`, looping as far as row `end`, which is at least `count`."""
        if self.capacity <= self.block_rows:
            return of_block(self.block(0), *args)
        of_start = jax.jit(lambda start: of_block(self.block(start), *args))  # traced only once
        zero = jax.tree.map(jnp.zeros_like, of_start.eval_shape(0))
        return self._loop(end, lambda start, total: merge(total, of_start(start)), zero)

    def map(self, function: Callable[..., Array], *args: Tree, **options: Any) -> Array:
        """The rows of `function(block, *args, **options)`, for all `capacity` rows."""

        def rows_from(start: Array) -> Array:
            start = jnp.minimum(start, max(self.capacity - self.block_rows, 0))
            return function(self.block(start), *args, **options)

        of_start = jax.jit(rows_from)
        if self.capacity <= self.block_rows:
            return of_start(0)
        like = of_start.eval_shape(0)
        return self._loop(
            self.count,
            lambda start, out: lax.dynamic_update_slice_in_dim(out, of_start(start), start, 0),
            jnp.zeros((self.capacity, *like.shape[1:]), like.dtype),
        )

    def _loop(self, end: Array, step: Callable[[Array, Tree], Tree], state: Tree) -> Tree:
        blocks = (end + self.block_rows - 1) // self.block_rows
        return lax.fori_loop(0, blocks, lambda i, state: step(i * self.block_rows, state), state)

    def block(self, start: Array) -> Block:
        """The rows from `start`. The last block reaches back, and weighs what it repeats as 0."""
        size = min(self.block_rows, self.capacity)
        first = jnp.minimum(start, self.capacity - size)
        rows = first + jnp.arange(size)
        present = rows < self.count
        fresh = present & (rows >= start)
        if self.order is not None:
            return self.take(rows, fresh)

        def cut(stored: Array) -> Array:
            if isinstance(stored, Window | Windows):
                return stored.slice(first, size)
            whole = size == self.capacity
            return stored if whole else lax.dynamic_slice_in_dim(stored, first, size)

        block = self._widen(cut, present)
        return block._replace(weight=jnp.where(fresh, block.weight, 0))

    def take(self, rows: Array, present: Array) -> Block:
        """Any rows, of which those not `present` are ignored."""
        stored_rows = rows if self.order is None else self.order[rows]
        return self._widen(lambda stored: stored[stored_rows], present)

    def sample(self) -> Block:
        """A few rows spread over the chunk, the first of them its heaviest."""
        xp = namespace(*jax.tree.leaves(self))
        rows = xp.arange(SAMPLE_ROWS) * (self.count // SAMPLE_ROWS + (self.count < SAMPLE_ROWS))
        present = rows < self.count
        if (weight := self.piece.weight) is not None:
            weight = (weight.matrix() if isinstance(weight, Window) else weight)[:, 0]
            weight = weight if self.order is None else weight[self.order]
            heaviest = xp.argmax(xp.where(xp.arange(self.capacity) < self.count, weight, 0))
            rows = xp.concatenate([heaviest[None], rows[1:]])
        return self.take(xp.where(present, rows, 0), present)

    def _widen(self, cut: Callable[[Array], Array], present: Array) -> Block:
        X, y, weight, index, value = (None if a is None else cut(a) for a in self.piece)
        xp = namespace(X, y, weight, present)
        weight = xp.where(present, 1 if weight is None else weight[:, 0], 0).astype(self.dtype)
        live = weight > 0
        if y is not None:
            y = y == xp.arange(self.classes) if self.classes else y
            y = xp.where(live[:, None], y.astype(self.dtype), 0)
        value = None if value is None else value.astype(self.dtype)
        return Block(xp.asarray(X).astype(self.dtype), y, weight, live, index, value, self.base)
