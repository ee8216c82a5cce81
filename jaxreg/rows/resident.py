"""Rows laid out for drawing at random: all at once where they fit, else a buffer at a time."""

import functools
import itertools
import mmap
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxreg.rows import packing, processes
from jaxreg.rows.chunk import Chunk, Piece
from jaxreg.rows.fold import Chunked, Rows, Subset
from jaxreg.rows.host import HostRows
from jaxreg.rows.shards import ShardRows
from jaxreg.rows.spread import Resident, split, spread
from jaxreg.rows.stream import recut
from jaxreg.rows.views import Centred, Densified
from jaxreg.rows.window import Window
from jaxreg.rows.workers import THREADS

BUFFER_ENTRIES = 2**23
MOST_MAPPED_ENTRIES = 2**25  # a larger memory map is not copied


def fits(rows: Rows) -> bool:
    """Whether all the rows can be held at once."""
    rows = rows.source if isinstance(rows, Subset) else rows
    if isinstance(rows, Chunk | ShardRows):
        return True
    if not isinstance(rows, HostRows):
        is_few = (rows.count or 0) <= _buffer_rows(rows)
        return is_few and not (rows.collective or rows.form.is_matrix)
    X = rows.piece.X
    if rows.form.is_matrix:  # every row is padded to the longest
        return len(rows) * np.diff(X.indptr).max() <= max(8 * X.nnz, BUFFER_ENTRIES)
    would_grow = _is_mapped(X) or isinstance(X, Densified)
    return not would_grow or len(rows) * X.shape[1] <= MOST_MAPPED_ENTRIES


def place(sources: tuple[Rows | None, ...]) -> tuple[Any, ...]:
    """Each source as one argument for a compiled loop, if it fits. Subsets share one copy."""
    whole = functools.cache(_chunks)

    def one(rows: Rows | None) -> Any:
        if isinstance(rows, Chunk) and rows.devices > 1:
            return split(rows)
        if not isinstance(rows, Chunked) or not fits(rows):
            return rows
        source = rows.source if isinstance(rows, Subset) else rows
        chunks = whole(source)
        if isinstance(rows, Subset):
            edges = np.cumsum([0, *(int(chunk.count) for chunk in chunks)])
            parts = np.split(rows.rows, np.searchsorted(rows.rows, edges[1:-1]))
            chunks = [
                c.only(part - edge) for c, part, edge in zip(chunks, parts, edges, strict=False)
            ]
        if isinstance(source, ShardRows):
            return _on_devices(source, chunks)
        return jax.device_put(chunks[0])

    placed = tuple(map(one, sources))
    # A loop cannot mix rows that are spread over devices in different ways.
    meshes = {
        jax.tree.leaves(rows)[0].sharding if isinstance(source, ShardRows) else None
        for rows, source in zip(placed, sources, strict=True)
    }
    return placed if len(meshes - {None}) < 2 else (placed[0], *sources[1:])


def buffers(rows: Chunked, batch_size: int) -> Iterator[tuple[Resident, int]]:
    """Pass after pass: each buffer, and how many batches it holds."""
    if rows.collective and rows.form.is_matrix:
        raise ValueError("a sparse stream on several processes needs batch_size=None")
    capacity = max(_buffer_rows(rows) // batch_size, 1) * batch_size
    while True:
        chunks = map(_plain, recut(rows.pieces(), rows.blank(), capacity, rows.form))
        counted = _together(chunks) if rows.collective else ((c, c.count) for c in chunks)
        for chunk, count in counted:
            batches = -(-count // batch_size)
            yield jax.device_put(chunk) if isinstance(chunk, Chunk) else chunk, batches
            del chunk


def _together(chunks: Iterator[Chunk]) -> Iterator[tuple[Resident, int]]:
    """One buffer from every process. One that runs out of rows goes on with empty ones."""
    devices = [jax.local_devices(process)[0] for process in range(jax.process_count())]
    chunk = next(chunks)
    while count := sum(processes.share(chunk.count)):
        if chunk.piece.weight is None:
            ones = np.ones((chunk.capacity, 1), chunk.dtype)
            chunk = replace(chunk, piece=chunk.piece._replace(weight=ones))
        yield spread({jax.local_devices()[0]: chunk}, devices), count
        chunk = next(chunks, replace(chunk, used=0))


def _chunks(rows: Chunked) -> list[Chunk]:
    if isinstance(rows, ShardRows):
        return [span.load() for span in rows.spans()]
    count = rows.count or 0
    # Few capacities, so that a new number of rows seldom compiles.
    capacity = 256 if count <= 256 else max(4096, 1 << (count - 1).bit_length())
    if not isinstance(rows, HostRows):
        return [*map(_plain, recut(rows.pieces(), rows.blank(), capacity, rows.form))]
    source = packing.whole(rows.piece, rows.form) if rows.form.is_matrix else None
    piece = rows.piece if source is None else source.piece
    copy = jax.tree.map(lambda a: packing.window_for(a, capacity, column_major=False), piece)
    step = -(-count // THREADS)

    def fill(start: int) -> None:
        part = packing.rows_of(piece, slice(start, start + step))
        for window, values in zip(copy, part, strict=True):
            if window is not None:
                packing.write(window, start, values)

    starts = range(0, count, step)
    list(rows.workers.run((functools.partial(fill, start) for start in starts), rows.parallel))
    return [_plain(packing.as_chunk(copy, count, rows.form, source and source.base))]


def _on_devices(rows: ShardRows, chunks: list[Chunk]) -> Resident:
    array = rows.piece.X.array
    starts = array.sharding.devices_indices_map(array.shape)
    devices = sorted(starts, key=lambda device: (starts[device][0].start or 0, device.id))
    if len(devices) == 1:
        return jax.device_put(chunks[0], devices[0])
    held = dict(zip((shard.device for shard in rows.piece.X.parts), chunks, strict=False))
    size = array.sharding.shard_shape(array.shape)[0]
    blanks = jax.tree.map(lambda a: np.zeros((size, *a.shape[1:]), a.dtype), chunks[0].piece)
    order = None if chunks[0].order is None else np.zeros(size, np.int32)
    empty = replace(chunks[0], piece=blanks, used=0, order=order)  # for devices that hold replicas
    local = (device for device in devices if device.process_index == jax.process_index())
    return spread({device: held.get(device, empty) for device in local}, devices)


def _plain(chunk: Chunk) -> Chunk:
    matrices = (a.matrix() if isinstance(a, Window) else a for a in chunk.piece)
    return replace(chunk, piece=Piece(*matrices))


def _buffer_rows(rows: Chunked) -> int:
    if rows.form.is_matrix:
        return rows.form.chunk_rows()
    return BUFFER_ENTRIES // (sum(a.shape[1] for a in rows.blank() if a is not None) + 1)


def _is_mapped(X: Any) -> bool:
    X = X.values if isinstance(X, Centred) else X
    bases = itertools.accumulate(range(8), lambda a, _: getattr(a, "base", None), initial=X)
    return any(isinstance(base, mmap.mmap) for base in bases)
