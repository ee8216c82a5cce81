"""One step of gradient descent."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.tree_util import Partial

from jaxreg.arrays import Array, Tree


def update(
    params: Tree,
    opt_state: Tree,
    X: Any,
    y: Any,
    *,
    objective: Callable[[Any, Any, Any], Array],
    optimizer: optax.GradientTransformation,
) -> tuple[Tree, Tree, jax.Array]:
    """One jitted step on `objective(params, X, y)`: `(params, opt_state, value before the step)`.

    Each new `objective` or `optimizer` compiles again, so make them outside your loop. The
    numbers in a `jax.tree_util.Partial`, such as an alpha, can change without that.

    >>> sgd, params = optax.sgd(0.25), jaxreg.Params(np.zeros(1), 0.0)
    >>> X, y = np.array([[-1.0], [1.0]]), np.array([-2.0, 2.0])
    >>> params, _, value = jaxreg.update(
    ...     params, sgd.init(params), X, y, objective=jaxreg.mse, optimizer=sgd
    ... )
    >>> params.coef.tolist(), float(value)
    ([1.0], 4.0)
    """
    if not hasattr(optimizer, "update"):
        raise ValueError(f"optimizer must be finished, such as optax.sgd(0.1), not {optimizer!r}")
    return _update(params, opt_state, X, y, as_pytree(objective), optimizer)


@jax.jit(static_argnames="optimizer")
def _update(
    params: Tree, opt_state: Tree, X: Tree, y: Tree, objective: Partial, optimizer: Any
) -> tuple[Tree, Tree, Array]:
    return step(params, opt_state, lambda params: objective(params, X, y), optimizer)


def step(
    params: Tree, opt_state: Tree, objective: Callable[[Tree], Array], optimizer: Any
) -> tuple[Tree, Tree, Array]:
    value, gradient = jax.value_and_grad(objective)(params)
    return *follow(params, opt_state, value, gradient, objective, optimizer), value


def follow(
    params: Tree,
    opt_state: Tree,
    value: Array,
    gradient: Tree,
    objective: Callable[[Tree], Array],
    optimizer: Any,
) -> tuple[Tree, Tree]:
    """The step, given the gradient. Only a line search or Polyak's rule uses the rest."""
    changes, new_state = optax.with_extra_args_support(optimizer).update(
        gradient, opt_state, params, value=value, grad=gradient, value_fn=objective
    )
    # A loop must carry one dtype, and some optimisers mix in the default float.
    new_state = jax.tree.map(_like, new_state, opt_state)
    return optax.apply_updates(params, changes), new_state


def as_pytree(function: Callable[..., Array]) -> Partial:
    return function if isinstance(function, Partial) else Partial(function)


def _like(new: Array, old: Array) -> Array:
    old = jnp.asarray(old)
    return jnp.asarray(new, old.dtype) if jnp.issubdtype(old.dtype, jnp.floating) else new
