"""The losses. A new one is a `Loss` in `LOSSES`; every solver derives the rest from it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, namespace

type RowFunction = Callable[[Array, Array], Array]
type LossLike = str | RowFunction


def _identity(value: Array) -> Array:
    return value


def _anything(target: Array) -> Array:
    return target == target


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Loss:
    """A loss on outputs and targets that are both `(rows, k)`."""

    name: str
    # (output, target) -> the loss of each row, or of each entry if the targets are independent.
    value: RowFunction
    # From the linear output to the expected target, and back.
    mean: Callable[[Array], Array] = _identity
    link: Callable[[Array], Array] = _identity
    # expected target -> the second derivative where the output predicts it.
    variance: Callable[[Array], Array] = lambda mean: 0 * mean + 1
    # target -> the largest second derivative that gradient descent will meet, where known.
    curvature: Callable[[Array], Array] | None = None
    # target -> which entries are allowed, and the same in words.
    accepts: Callable[[Array], Array] = _anything
    requirement: str = ""
    # (direction, target) -> negative where moving the output that way forever raises the loss.
    margin: RowFunction | None = None
    # Whether targets are class labels, and whether the k outputs of a row share one loss.
    classifies: bool = False
    coupled: bool = False

    @property
    def has_idle_level(self) -> bool:
        """Whether adding one number to all of a row's outputs changes nothing, as in softmax."""
        return self.classifies and self.coupled

    def per_row(self, output: Array, target: Array) -> Array:
        return self.value(output, target).reshape(len(output), -1).sum(axis=1)

    def slope(self, output: Array, target: Array) -> Array:
        """The derivative of each row's loss in its output."""
        return jax.grad(lambda output: self.value(output, target).sum())(output)

    def bend(self, output: Array, target: Array) -> Array:
        """The second derivative in each output, for a loss that is not coupled."""
        slope = functools.partial(self.slope, target=target)
        return jax.jvp(slope, (output,), (jnp.ones_like(output),))[1]


def squared_error(output: Array, target: Array) -> Array:
    """(ŷ − y)²"""
    return (output - target) ** 2


def _sigmoid(logit: Array) -> Array:
    xp = namespace(logit)
    tail = xp.exp(-abs(logit))
    return xp.where(logit > 0, 1, tail) / (1 + tail)


def _softmax(logits: Array) -> Array:
    powers = namespace(logits).exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


@jax.custom_jvp
def sigmoid(logit: Array) -> Array:
    """1 / (1 + e^−z), with a derivative that stays accurate in both tails."""
    return _sigmoid(logit)


sigmoid.defjvps(lambda tangent, value, logit: tangent * (value * sigmoid(-logit)))


@jax.custom_jvp
def binary_cross_entropy(logit: Array, target: Array) -> Array:
    """−y·log σ(z) − (1 − y)·log σ(−z), smooth at 0 and finite for every z."""
    return jnp.maximum(logit, 0) - target * logit + jnp.log1p(jnp.exp(-jnp.abs(logit)))


binary_cross_entropy.defjvps(
    lambda tangent, _, logit, y: tangent * ((1 - y) * sigmoid(logit) - y * sigmoid(-logit)),
    lambda tangent, _, logit, y: -tangent * logit,
)


def _softmax_cross_entropy(logits: Array, target: Array) -> Array:
    """−Σ y·log softmax(z)"""
    return -(target * jax.nn.log_softmax(logits)).sum(axis=1)


def _half_poisson_deviance(log_mean: Array, target: Array) -> Array:
    """y·log(y / μ) − y + μ"""
    log_target = jnp.log(jnp.where(target > 0, target, 1))
    return target * (log_target - log_mean) - target + jnp.exp(log_mean)


def _log(mean: Array) -> Array:
    """A class that never occurs starts at a probability too small to matter, and stays there."""
    xp = namespace(mean)
    return xp.log(xp.where(mean > 0, mean, xp.finfo(mean.dtype).eps ** 2))


SQUARED_ERROR = Loss(
    "squared_error", squared_error, variance=lambda y: 0 * y + 2, curvature=lambda y: 0 * y + 2
)

LOG_LOSS = Loss(
    "log_loss",
    binary_cross_entropy,
    mean=lambda z: _sigmoid(z) if namespace(z) is np else sigmoid(z),
    link=lambda p: _log(p) - _log(1 - p),
    variance=lambda p: p * (1 - p),
    curvature=lambda y: 0 * y + 1 / 4,
    accepts=lambda y: (y == 0) | (y == 1),
    requirement="0 or 1",
    margin=lambda z, y: (2 * y - 1) * z,
    classifies=True,
)

SOFTMAX = Loss(
    "softmax",
    _softmax_cross_entropy,
    mean=_softmax,
    link=lambda p: _log(p) - _log(p).mean(axis=-1, keepdims=True),
    variance=lambda p: p * (1 - p),
    curvature=lambda y: 0 * y + 1 / 2,
    accepts=lambda y: (y >= 0) & (abs(y.sum(axis=1, keepdims=True) - 1) < 1e-5),
    requirement="labels or one-hot rows",
    margin=lambda z, y: (y * z).sum(axis=1, keepdims=True) - z,
    classifies=True,
    coupled=True,
)

POISSON = Loss(
    "poisson",
    _half_poisson_deviance,
    mean=lambda z: namespace(z).exp(z),
    link=_log,
    variance=_identity,
    curvature=_identity,
    accepts=lambda y: y >= 0,
    requirement="0 or more",
    margin=lambda z, y: jnp.where(y > 0, -jnp.abs(z), -z),
)

LOSSES = {loss.name: loss for loss in (SQUARED_ERROR, LOG_LOSS, SOFTMAX, POISSON)}
CUSTOM = "custom"


def class_index(loss: Loss, output: Array) -> Array:
    """`(rows, targets)`: the likeliest class. Softmax has one target."""
    return (output.argmax(axis=1)[:, None] if loss.coupled else output > 0).astype(np.int32)


def probabilities(loss: Loss, output: Array) -> Array:
    """`(rows, targets, classes)`"""
    if loss.coupled:
        return loss.mean(output)[:, None, :]
    return namespace(output).stack([loss.mean(-output), loss.mean(output)], axis=2)


def resolve(loss: LossLike, target_shape: tuple[int, ...] = ()) -> Loss:
    """The `Loss` for a name or for a user's function of `(output, target)`."""
    if callable(loss):
        return _from_function(loss, target_shape)
    if not isinstance(loss, str) or loss not in LOSSES:
        names = ", ".join(f'"{name}"' for name in LOSSES)
        raise ValueError(f"unknown loss {loss!r}; use one of {names} or a function")
    return LOSSES[loss]


@functools.lru_cache(maxsize=64)  # the same function must give the same static argument
def _from_function(function: RowFunction, target_shape: tuple[int, ...]) -> Loss:
    def value(output: Array, target: Array) -> Array:
        shape = (len(output), *target_shape)
        return function(output.reshape(shape), target.reshape(shape)).astype(output.dtype)

    rows = jax.ShapeDtypeStruct((13, *target_shape), jnp.result_type(float))
    shape = getattr(jax.eval_shape(function, rows, rows), "shape", None)
    if shape not in (rows.shape, rows.shape[:1]):
        raise ValueError(
            f"loss must return one value per row, but for outputs of shape {rows.shape} it "
            f"returned shape {shape}; leave out any mean or sum over rows"
        )
    return Loss(CUSTOM, value, coupled=shape != rows.shape)
