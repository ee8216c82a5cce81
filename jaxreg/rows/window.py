"""Views through which JAX reads NumPy arrays in place."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.arrays import Array, namespace, static


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Window:
    """A matrix that starts `offset` entries into a flat buffer.

    JAX shares a NumPy array's memory only if it starts on a 64-byte boundary, which large arrays
    do not. A flat view that starts a little early does, and so spares the copy.
    """

    flat: Array
    offset: Array
    shape: tuple[int, int] = static()
    column_major: bool = static(default=False)

    def matrix(self) -> Array:
        size = self.shape[0] * self.shape[1]
        if self.column_major:
            return self.flat[:size].reshape(self.shape[::-1]).T
        if namespace(self.flat) is np:
            return self.flat[self.offset : self.offset + size].reshape(self.shape)
        return self.slice(0, self.shape[0])

    def slice(self, start: Array, rows: int) -> Array:
        width = self.shape[1]
        if self.column_major:
            return lax.dynamic_slice_in_dim(self.matrix().T, start, rows, axis=1).T
        flat = lax.dynamic_slice_in_dim(self.flat, self.offset + start * width, rows * width)
        return flat.reshape(rows, width)

    def __getitem__(self, rows: Array) -> Array:
        if self.column_major or namespace(self.flat) is np:
            return self.matrix()[rows]
        return jax.vmap(lambda row: self.slice(row, 1)[0])(rows)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Windows:
    """A matrix whose columns lie apart, as a table's do, with a window on each."""

    columns: tuple[Window, ...]
    dtype: np.dtype = static()

    @property
    def shape(self) -> tuple[int, int]:
        return self.columns[0].shape[0], len(self.columns)

    def slice(self, start: Array, rows: int) -> Array:
        return self._join([column.slice(start, rows) for column in self.columns])

    def __getitem__(self, rows: Array) -> Array:
        return self._join([column[rows] for column in self.columns])

    def _join(self, parts: list[Array]) -> Array:
        return jnp.concatenate(parts, axis=1, dtype=self.dtype)
