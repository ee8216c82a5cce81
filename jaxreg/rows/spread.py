"""Rows on several devices, as one argument of a compiled loop.

Each device's chunk is one entry along a leading axis. Work is mapped over that axis and summed,
so the compiler keeps the rows where they are and exchanges only the sums.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxreg.arrays import Array, Tree
from jaxreg.rows.chunk import Block, Chunk, Piece


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Spread:
    parts: Chunk

    @property
    def count(self) -> Array:
        return self.parts.count.sum()

    @property
    def capacity(self) -> int:
        return self.parts.piece.X.shape[0] * self.parts.piece.X.shape[1]

    @property
    def is_sparse(self) -> bool:
        return self.parts.is_sparse

    def sum(self, statistic: Callable[..., Tree], *args: Tree) -> Tree:
        most = self.parts.count.max()  # so that all the devices share one loop
        sums = jax.vmap(lambda part: part.sum_to(most, statistic, *args))(self.parts)
        return jax.tree.map(lambda parts: parts.sum(axis=0), sums)

    def take(self, rows: Array, present: Array) -> Block:
        """A block for each device, in which only the rows that it holds count."""

        def own(part: Chunk, first: Array) -> Block:
            held = present & (rows >= first) & (rows < first + part.count)
            return part.take(jnp.where(held, rows - first, 0), held)

        return jax.vmap(own)(self.parts, jnp.cumsum(self.parts.count) - self.parts.count)


type Resident = Chunk | Spread


def spread(chunks: dict[Any, Chunk], devices: Sequence[Any]) -> Spread:
    """`chunks` has one shape for each of this process's `devices`."""
    sharding = NamedSharding(Mesh(np.array(devices), ("parts",)), PartitionSpec("parts"))

    def join(*leaves: Array) -> jax.Array:
        parts = [jax.device_put(a, device)[None] for a, device in zip(leaves, chunks, strict=True)]
        shape = (len(devices), *parts[0].shape[1:])
        return jax.make_array_from_single_device_arrays(shape, sharding, parts)

    counted = (replace(chunk, used=np.asarray(chunk.count)) for chunk in chunks.values())
    return Spread(jax.tree.map(join, *counted))


def split(chunk: Chunk) -> Spread:
    """A traced chunk, cut where its rows pass from one device to the next."""
    rows, size = len(chunk.piece.X), len(chunk.piece.X) // chunk.devices
    piece = jax.tree.map(lambda a: a.reshape(chunk.devices, size, a.shape[1]), chunk.piece)
    chosen = (
        jnp.ones(rows, bool)
        if chunk.order is None
        else jnp.zeros(rows, bool).at[chunk.order].set(True)
    )

    def part(piece: Piece, chosen: Array) -> Chunk:
        order = None if chunk.order is None else jnp.flatnonzero(chosen, size=size)
        return replace(
            chunk, piece=piece, order=order, used=chosen.sum(), block_rows=size, devices=1
        )

    return Spread(jax.vmap(part)(piece, chosen.reshape(chunk.devices, size)))
