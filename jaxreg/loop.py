"""Control flow for every solver: `lax` under a transformation, Python outside one.

Python loops can read streams, show progress, stop on Ctrl-C, and compile no branch until it runs.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.arrays import Array, Tree, pick, platform, select, stack, tracing


def repeat[State](
    step: Callable[[State], State], state: State, running: Callable[[State], Array]
) -> State:
    """Apply `step` while `running`."""
    if tracing():
        return lax.while_loop(running, step, state)
    while running(state):
        state = step(state)
    return state


def branch[State](needed: Array, step: Callable[[State], State], state: State) -> State:
    """Apply `step` if `needed`. Under `vmap` it runs only when some lane needs it."""
    if tracing():
        return lax.cond(any_lane(needed), lambda: select(needed, step(state), state), lambda: state)
    return step(state) if needed else state


def scan[State, Result](
    step: Callable[[State, Tree], tuple[State, Result]], state: State, items: Tree
) -> Result:
    """Carry `state` along the leading axis of `items`, and stack the results."""
    count = len(jax.tree.leaves(items)[0])
    if tracing() and count > 1:
        return lax.scan(step, state, items)[1]
    results = []
    for index in range(count):
        state, result = step(state, pick(items, index))
        results.append(result)
    return stack(results)


def each[Result](function: Callable[[Tree], Result], items: Tree) -> Result:
    """Apply `function` along the leading axis of `items`, one at a time."""
    return scan(lambda _, item: (None, function(item)), None, items)


def in_slices[Result](function: Callable[..., Result], most: int) -> Callable[..., Result]:
    """`function`, which under `vmap` on a CPU takes at most `most` lanes at a time."""
    if platform() != "cpu":
        return function
    call = jax.custom_batching.custom_vmap(lambda *args: function(*args))
    call.def_vmap(functools.partial(over_slices, function, most))
    return call


def over_slices[Result](
    function: Callable[..., Result], most: int, size: int, batched: list[Tree], *args: Tree
) -> tuple[Result, Tree]:
    """The rule for `custom_vmap`. The last slice reaches back, so that all have one size."""
    slices = max(-(-size // max(most, 1)), 1)
    lanes = -(-size // slices)
    axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
    on_slice = in_slices(jax.vmap(function, axes), most // max(lanes, 1))  # for an outer `vmap`

    def one(start: Array) -> Result:
        def cut(is_batched: bool, leaf: Array) -> Array:
            return lax.dynamic_slice_in_dim(leaf, start, lanes) if is_batched else leaf

        return on_slice(*jax.tree.map(cut, tuple(batched), args))

    def join(parts: Array) -> Array:
        first = parts[:-1].reshape((slices - 1) * lanes, *parts.shape[2:])
        return jnp.concatenate([first, parts[-1, slices * lanes - size :]])

    if slices == 1:
        result = on_slice(*args)
    else:
        result = jax.tree.map(join, lax.map(one, lanes * jnp.arange(slices)))
    return result, jax.tree.map(lambda _: True, result)


@jax.custom_batching.custom_vmap
def any_lane(flag: Array) -> Array:
    """`flag`, or under `vmap` whether it holds in any lane.

    A `cond` on a batched flag runs both sides, and a `while_loop` batches all that it carries.
    """
    return flag


@any_lane.def_vmap
def _reduce_lanes(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return any_lane(jnp.any(flag)), False
