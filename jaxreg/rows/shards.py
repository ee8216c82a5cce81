"""Rows that are already on devices. Each device sums its own, and only the sums travel."""

from collections.abc import Iterator

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxreg.arrays import Array
from jaxreg.rows.chunk import Piece
from jaxreg.rows.fold import Chunked, Span
from jaxreg.rows.packing import Format, as_chunk, rows_of
from jaxreg.rows.workers import Workers


class Shards:
    """This process's part of a matrix that is split by rows."""

    def __init__(self, array: jax.Array) -> None:
        self.array = jax.device_put(array, by_rows(array))
        owned = (shard for shard in self.array.addressable_shards if shard.replica_id == 0)
        self.parts = sorted(owned, key=lambda shard: shard.index[0].start or 0)
        self.shape = (sum(len(shard.data) for shard in self.parts), array.shape[1])
        self.dtype = array.dtype

    def local(self, values: Array) -> np.ndarray:
        """From values for all the rows, those for this process's rows."""
        if isinstance(values, jax.Array) and not values.is_fully_addressable:
            shards = jax.device_put(values, by_rows(self.array)).addressable_shards
            held = {shard.device: shard.data for shard in shards}
            parts = [np.asarray(held[shard.device]) for shard in self.parts]
        else:
            values = np.asarray(values)
            parts = [values[shard.index[0]] for shard in self.parts]
        return np.concatenate([np.empty((0, *values.shape[1:]), values.dtype), *parts])

    def spread(self, values: np.ndarray) -> jax.Array:
        """The opposite of `local`: an array for all the rows, split as this one is."""
        ends = np.cumsum([len(shard.data) for shard in self.parts])
        parts = dict(
            zip((s.index[0].start for s in self.parts), np.split(values, ends), strict=False)
        )
        shape, sharding = (len(self.array), *values.shape[1:]), by_rows(self.array)
        return jax.make_array_from_callback(shape, sharding, lambda index: parts[index[0].start])  # pyright: ignore


def by_rows(like: jax.Array) -> jax.sharding.Sharding:
    """The split of `like`'s rows, with no other axis split, on automatic axes."""
    sharding = like.sharding
    if not isinstance(sharding, NamedSharding) or not isinstance(sharding.mesh, Mesh):
        return sharding
    mesh = Mesh(sharding.mesh.devices, sharding.mesh.axis_names)
    return NamedSharding(mesh, PartitionSpec(*tuple(sharding.spec)[:1]))


class ShardRows(Chunked):
    def __init__(self, piece: Piece, form: Format, workers: Workers) -> None:
        shards: Shards = piece.X
        super().__init__(form, workers, shards.shape[0])
        self.piece, self.in_memory = piece, True
        self.collective = not shards.array.is_fully_addressable
        self.parallel = len(shards.parts) > 1
        self._spans: list[Span] = []
        start = 0
        for shard in shards.parts:
            stop = start + len(shard.data)
            beside = rows_of(piece._replace(X=None), slice(start, stop))
            beside = jax.device_put(jax.tree.map(np.asarray, beside), shard.device)
            chunk = as_chunk(beside._replace(X=shard.data), None, form)
            self._spans.append(Span(start, stop, lambda chunk=chunk: chunk))
            start = stop
        if not self._spans:  # other processes hold these rows too, and count them
            filler = jax.tree.map(lambda a: np.zeros((1, a.shape[1]), a.dtype), piece)
            self._spans.append(Span(0, 0, lambda: as_chunk(filler, 0, form)))

    def spans(self) -> Iterator[Span]:
        return iter(self._spans)

    def pieces(self) -> Iterator[tuple[str, Piece]]:
        for shard, span in zip(self.piece.X.parts, self._spans, strict=False):
            start = shard.index[0].start
            where = f" of the shard that starts at row {start}" if start else ""
            yield where, jax.tree.map(np.asarray, span.load().piece)
