"""The fold: add up a statistic over rows, wherever they live.

A solver sees only `Rows`. Under a transformation that is one traced `Chunk`; outside, it is one
of the `Chunked` sources, which feed chunks of a fixed shape to a compiled call.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.arrays import Array, Tree, compiled, namespace
from jaxreg.rows import processes
from jaxreg.rows.chunk import Block, Chunk, Piece, merge
from jaxreg.rows.packing import Format
from jaxreg.rows.workers import Workers


class Span(NamedTuple):
    """A run of rows, and how to load them."""

    start: int
    stop: int
    load: Callable[[], Chunk]


class Chunked:
    """Rows that are read a chunk at a time. A source defines `spans` and `pieces`."""

    def __init__(self, form: Format, workers: Workers, count: int | None) -> None:
        self.form, self.workers = form, workers
        self.dtype, self.is_sparse = form.dtype, form.sparse
        self.count = count  # on this process; a stream learns it in its first pass
        self.parallel = True
        self.collective = False  # whether other processes hold more of the rows
        self.in_memory = False

    def spans(self) -> Iterator[Span]:
        """One pass. There is always a span, if only an empty one."""
        raise NotImplementedError

    def pieces(self) -> Iterator[tuple[str, Piece]]:
        """The rows as they were given, each lot with words that say where it is."""
        raise NotImplementedError

    def blank(self) -> Piece:
        """A piece with these columns and no rows."""
        raise NotImplementedError

    def first_spans(self) -> Iterator[Span]:
        """Like `spans`, for a reader that will soon stop."""
        return self.spans()

    def long_spans(self) -> Iterator[Span]:
        """Like `spans`, for results whose size does not depend on that of a chunk."""
        return self.spans()

    def sum(self, statistic: Callable[..., Tree], *args: Tree, **options: Any) -> Tree:
        """Add up `statistic(block, *args, **options)` over all the rows."""
        return self.sum_each([None], statistic, [args], **options)[0]

    def sum_each(
        self,
        subsets: Sequence[np.ndarray | None],
        statistic: Callable[..., Tree],
        args: Sequence[tuple[Tree, ...]],
        **options: Any,
    ) -> list[Tree]:
        """One sum for each sorted array of row numbers, all in a single pass."""
        program = _program(Chunk.sum, statistic, tuple(options.items()))
        totals: list[Tree] = [None] * len(subsets)
        for which, _, part in self._pass(self.long_spans(), program, subsets, args):
            totals[which] = part if totals[which] is None else merge(totals[which], part)
        if self.collective:
            return functools.reduce(merge, processes.share(totals))
        return totals

    def map(self, function: Callable[..., Array], *args: Tree, **options: Any) -> np.ndarray:
        """The rows of `function(block, *args, **options)`, for this process's rows."""
        return self.map_each([None], function, [args], **options)[0]

    def map_each(
        self,
        subsets: Sequence[np.ndarray | None],
        function: Callable[..., Array],
        args: Sequence[tuple[Tree, ...]],
        **options: Any,
    ) -> list[np.ndarray]:
        program = _program(Chunk.map, function, tuple(options.items()))
        parts: list[list[np.ndarray]] = [[] for _ in subsets]
        for which, count, part in self._pass(self.spans(), program, subsets, args):
            parts[which].append(part[:count])
        return [np.concatenate(part) for part in parts]

    def subset(self, rows: np.ndarray) -> Chunked:
        """These rows, given as sorted numbers, for many passes."""
        return Subset(self, rows)

    def sample(self) -> Block:
        """A few rows on the host, the first of positive weight if any row has it."""
        found = None
        for span in self.first_spans():
            chunk = span.load()
            on_host = namespace(*jax.tree.leaves(chunk)) is np
            found = chunk.sample() if on_host else _sample_on_device(chunk)
            if found.live[0]:
                break
        samples: list[Any] = processes.share(found) if self.collective else [found]
        return max(samples, key=lambda block: block.live[0])

    def _pass(
        self,
        spans: Iterator[Span],
        program: Callable[..., Tree],
        subsets: Sequence[np.ndarray | None],
        args: Sequence[tuple[Tree, ...]],
    ) -> Iterator[tuple[int, int, Tree]]:
        def work(span: Span) -> tuple[int, list[tuple[int, int, Tree]]]:
            chunk = span.load()
            return span.stop, [
                (which, part.count, program(part, *args[which]))
                for which, subset in enumerate(subsets)
                for part in _within(chunk, span, subset)
            ]

        self.workers.passes += 1
        label = f"pass {self.workers.passes}"
        tasks = (functools.partial(work, span) for span in spans)
        for done, results in self.workers.run(tasks, self.parallel):
            self.workers.progress.show(done, self.count, "rows", label)
            yield from results


class Subset(Chunked):
    """Some rows of another source, left where they are."""

    def __init__(self, source: Chunked, rows: np.ndarray) -> None:
        super().__init__(source.form, source.workers, len(rows))
        self.source, self.rows = source, rows
        self.parallel, self.collective = source.parallel, source.collective
        self.in_memory = source.in_memory

    def spans(self) -> Iterator[Span]:
        return self._narrow(self.source.spans())

    def first_spans(self) -> Iterator[Span]:
        return self._narrow(self.source.first_spans())

    def long_spans(self) -> Iterator[Span]:
        return self._narrow(self.source.long_spans())

    def _narrow(self, spans: Iterator[Span]) -> Iterator[Span]:
        done = 0
        for span in spans:
            for part in _within(span.load(), span, self.rows):
                yield Span(done, done := done + part.count, lambda part=part: part)


type Rows = Chunk | Chunked


def local_count(rows: Rows) -> int:
    """How many rows this process has. A stream that has not been read yet is read for it."""
    if rows.count is None:
        assert isinstance(rows, Chunked)
        rows.count = sum(piece.X.shape[0] for _, piece in rows.pieces())
    return rows.count


def total_count(rows: Rows) -> int:
    count = local_count(rows)
    return sum(processes.share(count)) if isinstance(rows, Chunked) and rows.collective else count


def _within(chunk: Chunk, span: Span, rows: np.ndarray | None) -> Iterator[Chunk]:
    """The part of the chunk that is among `rows`: several parts, if they repeat beyond its size."""
    if rows is None:
        yield chunk
        return
    low, high = np.searchsorted(rows, (span.start, span.stop))
    for start in range(low, max(high, low + (span.start == 0)), chunk.capacity):
        yield chunk.only(rows[start : min(start + chunk.capacity, high)] - span.start)


@functools.cache
def _program(
    method: Callable[..., Tree], function: Callable[..., Tree], options: tuple[tuple[str, Any], ...]
) -> Callable[..., Tree]:
    def program(chunk: Chunk, *args: Tree) -> Tree:
        return method(chunk, function, *args, **dict(options))

    program.__name__ = function.__name__  # what JAX's logs and profiles call it
    return compiled(program)


_sample_on_device = compiled(Chunk.sample)
