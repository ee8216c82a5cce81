"""Rows that arrive in lots, from an iterator that can be started again."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from jaxreg.rows import packing
from jaxreg.rows.chunk import Chunk, Piece
from jaxreg.rows.fold import Chunked, Span
from jaxreg.rows.packing import Format
from jaxreg.rows.window import Window
from jaxreg.rows.workers import Workers


class StreamRows(Chunked):
    """The lots are copied into chunks of one size as they come.

    So how they were cut changes no sum, and the reader may reuse its buffers while the workers
    are still busy. The iterator runs on the caller's thread.
    """

    def __init__(
        self,
        read: Callable[[], Iterator[tuple[str, Piece]]],
        blank: Piece,
        form: Format,
        workers: Workers,
    ) -> None:
        super().__init__(form, workers, None)
        self._read, self._blank = read, blank
        self._head: list[Span] = []
        self._paused: Iterator[Span] | None = None

    def pieces(self) -> Iterator[tuple[str, Piece]]:
        return self._read()

    def blank(self) -> Piece:
        return self._blank

    def spans(self) -> Iterator[Span]:
        paused, self._paused = self._paused, None
        return self._cut() if paused is None else itertools.chain(self._head, paused)

    def first_spans(self) -> Iterator[Span]:
        """A look at the start costs no pass: the next one takes over where this stops."""
        if self._head:
            yield self._head[0]
        rest = self._cut()
        for span in rest:
            # Only the very first span is held, so that memory stays bounded.
            self._paused = rest if span.start == 0 else None
            self._head = self._head or [span]
            yield span

    def _cut(self) -> Iterator[Span]:
        done = 0
        for chunk in recut(self._read(), self._blank, self.form.chunk_rows(), self.form):
            yield Span(done, done := done + chunk.count, functools.partial(_itself, chunk))
        self.count = done


def recut(
    lots: Iterator[tuple[str, Piece]], blank: Piece, capacity: int, form: Format
) -> Iterator[Chunk]:
    """Full chunks, then what is left. There is at least one, so that every sum has a value."""
    buffer, used, empty = None, 0, True
    for _, piece in lots:
        count, start = piece.X.shape[0], 0
        while start < count:
            stop = min(count, start + capacity - used)
            if packing.is_sparse(piece.X):  # their rows differ in length, and are not merged
                yield packing.pack(
                    packing.rows_of(piece, slice(start, stop)), 0, stop - start, capacity, form
                )
                start, empty = stop, False
                continue
            part = packing.rows_of(piece, slice(start, stop))
            buffer = _append(buffer or Piece(None), used, part, capacity, form)
            used, start = used + stop - start, stop
            if used == capacity:
                yield packing.as_chunk(buffer, used, form)
                buffer, used, empty = None, 0, False
    if buffer or empty:
        yield packing.as_chunk(buffer or _append(Piece(None), 0, blank, capacity, form), used, form)


def _append(buffer: Piece, used: int, part: Piece, capacity: int, form: Format) -> Piece:
    def extend(window: Window | None, values: np.ndarray | None, dtype: np.dtype) -> Window | None:
        if window is None:
            if values is None:
                return None
            by_column = packing.runs_down_columns(values)
            window = packing.empty_window(capacity, values.shape[1], dtype, by_column)
            window.matrix()[:used] = 1  # only weights can be missing from some lots
        packing.write(window, used, np.ones((len(part.X), 1)) if values is None else values)
        return window

    dtypes = Piece(form.dtype, form.dtype, form.dtype, np.dtype(np.int32))
    return Piece(*map(extend, buffer, part, dtypes, strict=True))


def _itself(chunk: Chunk) -> Chunk:
    return chunk
