"""Traced rows, which may be split over a mesh of devices."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from jaxreg.arrays import Tree
from jaxreg.rows.chunk import Chunk


def transformed(
    function: Callable[..., Tree], rows: Any, options: Any, *args: Tree, by_row: bool = False
) -> Tree:
    """`function(rows, options, *args)` as one program, with `options` static.

    Rows on a mesh become a single block. The compiler then splits each product as the rows are
    split, and adds up the parts; a loop over blocks would make it gather the rows instead.
    `by_row` says that the result has one entry per row.
    """
    shardings = [
        jax.typeof(leaf).sharding
        for leaf in jax.tree.leaves((rows, args))
        if isinstance(leaf, jax.Array)
    ]
    mesh = next((s.mesh for s in shardings if s.mesh.size > 1), None)
    if mesh is None:
        return _program(function, options)(rows, *args)
    rows = jax.tree.map(_on_mesh, rows, is_leaf=lambda c: isinstance(c, Chunk))
    if AxisType.Explicit not in mesh.axis_types:
        return _program(function, options)(rows, *args)
    out = NamedSharding(mesh, PartitionSpec(*tuple(shardings[0].spec)[:by_row]))
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(_program(function, options), out_sharding=out)(rows, *args)


def _on_mesh(chunk: Chunk) -> Chunk:
    X = chunk.piece.X
    devices = jax.typeof(X).sharding.mesh.size if isinstance(X, jax.Array) else 1
    return replace(chunk.as_one_block(), devices=math.gcd(max(devices, 1), len(X)))


@functools.lru_cache(maxsize=256)
def _program(function: Callable[..., Tree], options: Any) -> Callable[..., Tree]:
    def program(rows: Any, *args: Tree) -> Tree:
        return function(rows, options, *args)

    program.__name__ = function.__name__
    return jax.jit(program)
