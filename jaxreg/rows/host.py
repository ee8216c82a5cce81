"""Rows in the host's memory, or mapped into it."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np

from jaxreg.arrays import platform
from jaxreg.model.features import Features
from jaxreg.rows.chunk import SAMPLE_ROWS, Block, Chunk, Piece
from jaxreg.rows.fold import Chunked, Span
from jaxreg.rows.matrix import Matrix, times
from jaxreg.rows.packing import ALIGNMENT, Format, pack, rows_of, shareable, whole
from jaxreg.rows.views import Densified
from jaxreg.rows.workers import THREADS, Workers

WORTH_A_THREAD = 2**18  # entries
LONGEST = 2**23  # entries of a chunk that is shared
KEPT_ON_CPU = 2**24  # entries; copies of smaller data are kept from one pass to the next
KEPT_ON_ACCELERATOR = 2**28


class HostRows(Chunked):
    def __init__(self, piece: Piece, form: Format, workers: Workers) -> None:
        count = piece.X.shape[0]
        super().__init__(form, workers, count)
        self.piece, self.in_memory = piece, True
        self.capacity = form.chunk_rows(count)
        self._on_cpu = platform() == "cpu"
        worth_threads = self._on_cpu and count * (form.terms + 4) > WORTH_A_THREAD
        self.parallel = count > self.capacity or worth_threads
        most = KEPT_ON_CPU if self._on_cpu else KEPT_ON_ACCELERATOR
        self._keeps_all = getattr(piece.X, "nnz", count * piece.X.shape[1]) <= most
        self._kept: dict[tuple[int, int], Chunk] = {}
        self._pilots: dict[int, HostRows] = {}

    def __len__(self) -> int:
        return self.piece.X.shape[0]

    def spans(self) -> Iterator[Span]:
        if self._on_cpu and self.parallel:
            edges = _even(0, len(self), self.capacity)
        else:
            edges = [0, *range(self.capacity, len(self), self.capacity), len(self)]
        return self._between(self.piece, edges, self.capacity)

    def long_spans(self) -> Iterator[Span]:
        """A call takes about as long as summing an ordinary chunk, so share much longer ones.

        Only the two ends of an array cannot be shared, and they get a few rows each.
        """
        end = len(self) - ALIGNMENT
        for capacity in (16 * self.capacity, 4 * self.capacity):
            last_full = range(end - THREADS * capacity, end + 1, capacity)
            suits = last_full.start > ALIGNMENT and capacity * self.form.terms <= LONGEST
            if suits and self._on_cpu and (X := shareable(self.piece.X)) is not None:
                rest = _even(ALIGNMENT, last_full.start, capacity)
                edges = [0, *rest, *last_full, len(self)]
                return self._between(self.piece._replace(X=X), edges, capacity)
        return self.spans()

    def pieces(self) -> Iterator[tuple[str, Piece]]:
        yield "", self.piece

    def blank(self) -> Piece:
        return rows_of(self.piece, slice(0))

    def as_block(self) -> Block:
        """All the rows, still in NumPy."""
        return whole(self.piece, self.form).take(slice(None), np.ones(len(self), bool))

    @property
    def is_small(self) -> bool:
        return len(self) <= self.capacity

    def as_chunk(self) -> Chunk:
        """All the rows, which must be few."""
        return pack(self.piece, 0, len(self), self.capacity, self.form)

    def weights(self) -> np.ndarray:
        weight = self.piece.weight
        return np.ones(len(self)) if weight is None else np.asarray(weight, np.float64)[:, 0]

    def with_columns(self, X: np.ndarray | None = None) -> HostRows:
        """The same targets and weights, with this or nothing in place of X."""
        X = np.empty((len(self), 0)) if X is None else X
        form = self.form._replace(terms=X.shape[1], sparse=False, is_matrix=False)
        return HostRows(Piece(X, self.piece.y, self.piece.weight), form, self.workers)

    @functools.cached_property
    def matrix(self) -> Matrix | None:
        """X, if it is a SciPy matrix whose columns are the terms."""
        suits = self.form.is_matrix and self.form.sparse and self.dtype == np.float64
        return Matrix(self.piece.X, self.weights()) if suits else None

    def product(self, features: Features, theta: np.ndarray) -> np.ndarray | None:
        """Zθ, if X can be multiplied as it is stored."""
        if self.matrix is not None:
            return self.matrix.times(features.outer, theta)
        X = self.piece.X.matrix if isinstance(self.piece.X, Densified) else self.piece.X
        is_plain = isinstance(self.piece.X, np.ndarray | Densified) and X.dtype == theta.dtype
        if is_plain and X.shape[1] == self.form.terms and features.inner is None:
            return times(X, features.outer, theta) if features.outer.is_near_zero else None
        return None

    def sample(self) -> Block:
        if not self.form.is_matrix or len(self) <= SAMPLE_ROWS:
            return super().sample()
        rows = np.arange(SAMPLE_ROWS) * (len(self) // SAMPLE_ROWS)
        rows[0] = self.weights().argmax()
        return HostRows(rows_of(self.piece, rows), self.form, self.workers).as_block()

    def subset(self, rows: np.ndarray) -> Chunked:
        """A small one is copied, since passes over adjacent rows are several times faster."""
        if not self._keeps_all:
            return super().subset(rows)
        return HostRows(rows_of(self.piece, rows), self.form, self.workers)

    def pilot(self, parameters: int) -> HostRows | None:
        """A small share of the rows that is enough for a rough fit, if there is such a share."""
        count = min(max(len(self) // 32, 80 * parameters), len(self) // 6)
        if count >= max(16 * parameters, 500) and count not in self._pilots:
            jitter = np.arange(count) * 0.6180339887498949 % 1  # no period in the data matches it
            rows = ((np.arange(count) + jitter) * (len(self) / count)).astype(np.intp)
            self._pilots[count] = HostRows(rows_of(self.piece, rows), self.form, self.workers)
        return self._pilots.get(count)

    def _between(self, piece: Piece, edges: list[int], capacity: int) -> Iterator[Span]:
        for start, stop in itertools.pairwise(edges):
            if stop > start or stop == len(self):
                yield Span(start, stop, functools.partial(self._load, piece, start, stop, capacity))

    def _load(self, piece: Piece, start: int, stop: int, capacity: int) -> Chunk:
        if (start, capacity) in self._kept:
            return self._kept[start, capacity]
        chunk = pack(piece, start, stop, capacity, self.form)
        at_an_end = start == 0 or start + 2 * capacity > len(self)  # always copied
        if self._keeps_all or at_an_end:
            if not self._on_cpu:
                chunk = replace(chunk, piece=jax.device_put(chunk.piece))
            self._kept[start, capacity] = chunk
        return chunk


def _even(start: int, stop: int, capacity: int) -> list[int]:
    """The edges of equal chunks, as many for each thread."""
    chunks = THREADS * max(-(-(stop - start) // (THREADS * capacity)), 1)
    return [start + (stop - start) * i // chunks for i in range(chunks + 1)]
