"""From rows on the host to chunks of a fixed shape, without a copy where memory allows."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.arrays import Array, platform
from jaxreg.rows.chunk import Chunk, Piece
from jaxreg.rows.views import Columns
from jaxreg.rows.window import Window, Windows

ALIGNMENT = 64  # bytes
ENTRIES_PER_TRANSFER = 2**22
MOST_PADDED = 2**28  # entries of a sparse chunk
MOST_WINDOWS = 64  # each column that is shared apart adds to the time of compiling


class Format(NamedTuple):
    """What all the chunks of one job have in common."""

    dtype: np.dtype
    terms: int
    classes: int = 0
    sparse: bool = False  # whether the design keeps many columns sparse
    is_matrix: bool = False  # whether X is a SciPy matrix, which must never be dense as a whole

    def block_rows(self) -> int:
        """On a CPU a block should stay in the cache; an accelerator wants far more at once."""
        if platform() != "cpu":
            return _power_of_two(2**25 // (self.terms + 1), 8, 2**16)
        if self.sparse:  # each block also costs a sweep over all the columns
            return 8192 if self.terms > 8192 else _power_of_two(2**23 // self.terms, 1024, 4096)
        width = self.terms + self.classes + 1
        return 256 if 48 < width < 256 else _power_of_two(2**21 // width, 8, 512)

    def chunk_rows(self, count: float = math.inf) -> int:
        """There are few capacities, so a new number of rows seldom compiles."""
        block = self.block_rows()
        if platform() != "cpu":  # spare capacity must be sent too
            most = _power_of_two(ENTRIES_PER_TRANSFER // (self.terms + 1), 8, block)
            return min(most, next((size for size in (2**8, 2**11, 2**14) if count <= size), most))
        if count <= 2 * block or self.sparse:
            return block * (2 if count <= 2 * block else 8)
        return block * min(max(2**19 // (block * (self.terms + 1)), 4), 128)


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def is_nearly_dense(X: Any) -> bool:
    """Whether this is a SciPy matrix with too few zeros for skipping them to pay."""
    return is_sparse(X) and X.shape[0] * X.shape[1] <= 25 * X.nnz + 2**16


def with_entries(X: Any, entries: np.ndarray) -> Any:
    """A CSR or CSC matrix with these in the places that X stores."""
    return type(X)((entries, X.indices, X.indptr), X.shape)


def less_base(X: Any, live: np.ndarray) -> tuple[Any, np.ndarray]:
    """A CSR matrix less its first live row, in the columns with no gaps; and what was taken.

    Only such a column can have a large offset, which centring after a product would not survive.
    """
    base = np.zeros(X.shape[1])
    if live.any():
        counts = np.bincount(X.indices if live.all() else X[live].indices, minlength=len(base))
        base = np.where(counts == live.sum(), X[[np.argmax(live)]].toarray()[0], base)
        base[~np.isfinite(base)] = 0
    return with_entries(X, X.data - base[X.indices]), base


def shareable(X: Any) -> Any:
    """X in a form whose inner rows JAX can read where they lie: itself, its columns, or None."""
    if _can_share(X):
        return X
    if not isinstance(X, np.ndarray | Columns) or not 0 < X.shape[1] <= MOST_WINDOWS:
        return None
    columns = tuple(c[:, None] for c in (X.columns if isinstance(X, Columns) else X.T))
    return columns if all(map(_can_share, columns)) else None


def rows_of(piece: Piece, rows: slice | np.ndarray) -> Piece:
    def cut(stored: Any) -> Any:
        is_array = isinstance(stored, np.ndarray) and stored.flags.c_contiguous
        if is_array and not isinstance(rows, slice):
            return stored.take(rows, axis=0)  # twice as fast as indexing
        return stored[rows]

    return Piece(*(None if stored is None else cut(stored) for stored in piece))


def pack(piece: Piece, start: int, stop: int, capacity: int, form: Format) -> Chunk:
    """Rows `start` to `stop` as a chunk. It may share the memory of the piece."""
    piece, base, start, stop = _without_matrix(piece, start, stop)

    def window(stored: Any) -> Any:
        if isinstance(stored, tuple):
            return Windows(tuple(map(window, stored)), form.dtype)
        return _share(stored, start, capacity) or _copy(stored[start:stop], capacity)

    windows = (None if stored is None else window(stored) for stored in piece)
    return as_chunk(Piece(*windows), stop - start, form, base)


def as_chunk(piece: Piece, used: int | None, form: Format, base: Array | None = None) -> Chunk:
    base = None if base is None else base.astype(form.dtype)
    return Chunk(piece, form.block_rows(), form.dtype, form.classes, used, base=base)


def whole(piece: Piece, form: Format) -> Chunk:
    """All the rows as one chunk of their own shape, for a transformation to trace."""
    base = None
    if is_sparse(piece.X):
        piece, base, _, _ = _without_matrix(piece, 0, piece.X.shape[0])
    arrays = (a if a is None or isinstance(a, jax.Array) else np.asarray(a) for a in piece)
    return as_chunk(Piece(*arrays), None, form, base)


def empty_window(capacity: int, width: int, dtype: np.dtype, column_major: bool) -> Window:
    """Pages that are never written are never allocated, so spare capacity is free."""
    size = _flat_size(capacity, width, dtype) * dtype.itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    skip = -_address(memory) % ALIGNMENT
    return Window(memory[skip : skip + size].view(dtype), 0, (capacity, width), column_major)


def window_for(values: Any, capacity: int, column_major: bool) -> Window:
    return empty_window(capacity, values.shape[1], _storable(values.dtype), column_major)


def write(window: Window, start: int, values: Any) -> None:
    target = window.matrix()[start : start + len(values)]
    if isinstance(values, Columns):
        for column, source in zip(target.T, values.columns, strict=True):
            column[:] = source
    else:
        target[:] = values


def runs_down_columns(values: Any) -> bool:
    """Whether a copy is quicker column by column."""
    if values.shape[1] < 2 or not isinstance(values, np.ndarray):
        return isinstance(values, Columns) and values.shape[1] > 1
    return abs(values.strides[0]) < abs(values.strides[1])


def _copy(values: Any, capacity: int) -> Window:
    window = window_for(values, capacity, runs_down_columns(values))
    write(window, 0, values)
    return window


def _can_share(values: Any) -> bool:
    if not isinstance(values, np.ndarray) or _storable(values.dtype) != values.dtype:
        return False
    return values.flags.c_contiguous and values.flags.aligned


def _share(values: Any, start: int, capacity: int) -> Window | None:
    """A view of the rows from `start`, if an aligned one lies within the array."""
    if not _can_share(values) or len(values) <= capacity:
        return None
    flat, width = values.reshape(-1), values.shape[1]
    offset = _address(flat[start * width :]) % ALIGNMENT // flat.itemsize
    first, size = start * width - offset, _flat_size(capacity, width, flat.dtype)
    if first < 0 or first + size > len(flat):
        return None
    return Window(flat[first : first + size], offset, (capacity, width))


def _without_matrix(piece: Piece, start: int, stop: int) -> tuple[Piece, Array | None, int, int]:
    """Turn these rows of a SciPy matrix into `index` and `value`; leave other pieces alone."""
    if not is_sparse(piece.X):
        return piece, None, start, stop
    piece = rows_of(piece, slice(start, stop))
    (m, n), lengths = piece.X.shape, np.diff(piece.X.indptr)
    longest = int(lengths.max(initial=1))
    if m * longest > max(MOST_PADDED, 4 * piece.X.nnz):
        raise ValueError(
            f"X has a row of {longest:,} stored entries, and this job pads {m:,} rows at a time to "
            f"that length, above the limit of {MOST_PADDED:,} entries; drop the longest rows"
        )
    live = np.ones(m, bool) if piece.weight is None else np.asarray(piece.weight)[:, 0] > 0
    X, base = less_base(piece.X, live)
    filled = np.arange(_entries(longest)) < lengths[:, None]
    index, value = np.full(filled.shape, n, np.int32), np.zeros(filled.shape)
    index[filled], value[filled] = X.indices, X.data
    return piece._replace(X=np.empty((m, 0)), index=index, value=value), base, 0, m


def _entries(longest: int) -> int:
    """Round up to 4, 6, 8, 12, 16, ..., so that most chunks share a program."""
    power = max(4, 1 << (longest - 1).bit_length())
    return power * 3 // 4 if 4 < longest <= power * 3 // 4 else power


def _storable(dtype: np.dtype) -> np.dtype:
    return _canonical(dtype, jax.config.jax_enable_x64)


@functools.cache
def _canonical(dtype: np.dtype, x64: bool) -> np.dtype:
    dtype = np.dtype(np.float64) if dtype.itemsize > 8 else dtype.newbyteorder("=")
    return np.dtype(jax.dtypes.canonicalize_dtype(dtype))


def _flat_size(capacity: int, width: int, dtype: np.dtype) -> int:
    return capacity * width + ALIGNMENT // dtype.itemsize


def _address(array: np.ndarray) -> int:
    return array.ctypes.data


def _power_of_two(wanted: int, least: int, most: int) -> int:
    return min(max(1 << max(wanted.bit_length() - 1, 0), least), most)
