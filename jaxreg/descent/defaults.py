"""The start, the rate and the length of a run, where the user gives none."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from jaxreg.arrays import Array, compiled, namespace
from jaxreg.descent import sampling, update
from jaxreg.model.losses import SQUARED_ERROR
from jaxreg.rows.moments import Moments
from jaxreg.rows.objective import Objective
from jaxreg.rows.scales import Neutral, Stiffness

FEWEST_EPOCHS = 30
FEWEST_STEPS = 3000
MOST_LENGTHENING = 128
MOST_ADDED_WORK = 2**34  # multiplications
UNEXPLAINED = 5e-4  # the share of the target's variance that a run may leave to the exact fit


def random_start(key: Array, objective: Objective, moments: Moments, around: Neutral) -> Array:
    """Outputs that vary about as much as the target does, whatever the units of the features."""
    shape, own = around.theta.shape, objective.features.outer
    draws = sampling.uniform(sampling.fold_in(key, sampling.FOR_START), math.prod(shape))
    xp, (shift, scale) = namespace(moments.weight, draws), moments.features.outer
    size = xp.append(xp.hypot(shift - own.shift, scale) / own.scale, xp.ones(1, scale.dtype))
    spread = around.scale * moments.free[:, None] / size[:, None] / len(size) ** 0.5
    if objective.loss is not SQUARED_ERROR and not objective.loss.classifies:
        spread /= xp.sqrt(moments.rows.astype(scale.dtype))  # an outlier must not overflow an exp
    return around.theta + spread * draws.reshape(shape).astype(scale.dtype)


def gain(optimizer: Any, found: Stiffness, around: Neutral) -> Array:
    """How many times further than plain descent the optimiser moves on an ordinary gradient."""
    return 1 if optimizer is optax.sgd else _gain(found.curvature, around.scale.max(), optimizer)


def _probe(curvature: Array, scale: Array, optimizer: Any) -> Array:
    scale = jnp.where(scale > 0, scale, 1)
    params, rate = scale.reshape(1, 1), 0.01 / curvature
    optimizer = optimizer(rate)

    def step(opt_state: Any, _: None) -> tuple[Any, Array]:
        moved, opt_state, _ = update.step(
            params, opt_state, lambda params: curvature * (params**2).sum() / 2, optimizer
        )
        return opt_state, abs(moved - params).sum()

    longest = lax.scan(step, optimizer.init(params), length=50)[1].max()
    return jnp.where(longest > 0, longest / (rate * curvature * scale), 1)


_gain = compiled(_probe, static_argnames="optimizer")


def fewest_epochs(steps_per_epoch: int) -> int:
    return max(FEWEST_EPOCHS, -(-FEWEST_STEPS // steps_per_epoch))


def lengthening(moments: Moments, reach: float, work: float) -> int:
    """How many times longer a run must be for its slowest directions that matter.

    `reach` is the sum of its rates times the curvature: along an eigenvector of the Gram matrix
    with eigenvalue λ, the excess loss shrinks by exp(−2·reach·λ).
    """
    values, vectors = np.linalg.eigh(np.asarray(moments.gram, np.float64))
    real = values > 1e3 * moments.error * values[-1]
    spread = np.hypot(moments.target.scale, moments.target.shift - moments.offset)
    cross = vectors[:, real].T @ (moments.cross / np.where(spread > 0, spread, 1))
    excess = (cross**2).mean(axis=1) / values[real] + values[real] / (3 * len(values))
    factor = 1
    while factor < MOST_LENGTHENING and (factor == 1 or 2 * factor * work <= MOST_ADDED_WORK):
        if excess @ np.exp(-2 * factor * reach * values[real]) < UNEXPLAINED:
            break
        factor *= 2
    return factor
