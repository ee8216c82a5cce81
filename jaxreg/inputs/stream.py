"""The public wrapper for data that comes in chunks, and the reading of one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import jax

from jaxreg.inputs.raw import Raw, parse
from jaxreg.inputs.tables import Frame

_END = object()


@dataclass(frozen=True)
class Stream:
    """What `stream` returns."""

    make_chunks: Callable[[], Iterable[tuple[Any, ...]]]
    local: bool = False


def stream(make_chunks: Callable[[], Iterable[tuple[Any, ...]]], *, local: bool = False) -> Stream:
    """Data too large for memory, to pass in place of `X, y`.

    Args:
        make_chunks: returns a fresh iterator of `(X, y)` or `(X, y, weights)`, once for each
            pass. The chunks may be arrays or tables, of any sizes.
        local: in a `jax.distributed` job every process streams its own rows of one data set.
            `True` makes these rows the whole data set, and involves no other process.

    >>> def chunks():
    ...     yield [0.0, 1.0], [1.0, 3.0]
    ...     yield [2.0], [5.0]
    >>> jaxreg.fit(jaxreg.stream(chunks)).coef.round(9)
    array([2.])
    """
    if not callable(make_chunks):
        raise ValueError(
            "stream takes a function that returns a fresh iterator, since it may need several "
            f"passes, not a {type(make_chunks).__name__}; pass lambda: your_chunks()"
        )
    return Stream(make_chunks, local)


class Reader:
    """Makes passes over a stream, and checks that they agree."""

    def __init__(self, source: Stream, x64: bool) -> None:
        self._source, self._x64 = source, x64
        self._rows: int | None = None
        self._columns: set[str] | int | None = None
        self._peeked: tuple[list[Raw], Iterator[Raw]] | None = None

    def peek(self) -> Raw | None:
        """The first chunk with rows. The next pass goes on from it, so this costs none."""
        rest = self._read()
        first = next(rest, None)
        self._peeked = ([first] if first else [], rest)
        return first

    def __iter__(self) -> Iterator[Raw]:
        (first, rest), self._peeked = self._peeked or ([], self._read()), None
        if first:
            yield first.pop()
        yield from rest

    def _read(self) -> Iterator[Raw]:
        rows, number = 0, 0
        with jax.enable_x64(self._x64):  # the user's code runs in the user's mode
            chunks = iter(self._source.make_chunks())
        while True:
            with jax.enable_x64(self._x64):
                chunk = next(chunks, _END)
            if chunk is _END:
                break
            raw = self._parse(chunk, number)
            number += 1
            if raw is not None:
                rows += raw.X.shape[0]
                yield raw
        if self._rows not in (None, rows):
            dry = "the iterator has run dry; " * (number == 0)
            raise ValueError(
                f"the stream ended at chunk {number} after {rows:,} rows, but its first pass had "
                f"{self._rows:,} rows; {dry}make_chunks must return a fresh iterator over the same "
                "rows each time"
            )
        self._rows = rows

    def _parse(self, chunk: Any, number: int) -> Raw | None:
        if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
            raise ValueError(
                f"chunk {number} must be (X, y) or (X, y, weights), not a {type(chunk).__name__}"
            )
        X, y, weight = (*chunk, None)[:3]
        try:
            raw = parse(X, y, weight, f" of chunk {number}")
        except ValueError as error:
            raise ValueError(f"in chunk {number}: {error}") from error
        if raw.X.shape[0] == 0:
            return None
        columns = set(raw.X.columns) if isinstance(raw.X, Frame) else raw.X.shape[1]
        self._columns = columns if self._columns is None else self._columns
        if columns != self._columns:
            shown = [sorted(c) if isinstance(c, set) else c for c in (columns, self._columns)]
            raise ValueError(
                f"chunk {number} has other columns ({shown[0]}) than the first ({shown[1]}), "
                "from its row 0; give every chunk the same columns"
            )
        return raw
