"""Whether the loss falls forever along some direction, so that no minimiser exists.

Large outputs do not prove it, and a small gradient does not exclude it. The proof is a direction
that widens some row's margin and narrows none.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, epsilon, namespace
from jaxreg.rows.chunk import Block
from jaxreg.rows.fold import Rows
from jaxreg.rows.moments import Moments, Spec
from jaxreg.rows.objective import Objective


def is_hopeless(moments: Moments, spec: Spec) -> Array:
    """Whether the target is all one class or all zero, so that the intercept runs off."""
    if spec.loss.margin is None or not spec.intercept:
        return np.False_
    certain = spec.loss.variance(moments.target.shift) <= 0
    return certain.all() if spec.loss.coupled else certain.any()


def find(rows: Rows, objective: Objective, theta: Array, directions: Array) -> tuple[Array, Array]:
    """Whether one of the directions, or θ itself, separates; and the first that does."""
    xp = namespace(theta, directions)
    directions = xp.concatenate([directions, theta[None]])
    narrowed, widened = rows.sum(count_margins, objective, theta, directions)
    separates = (narrowed == 0) & (widened > 0)
    return separates.any(), directions[xp.argmax(separates)]


def count_margins(block: Block, objective: Objective, theta: Array, directions: Array) -> Array:
    loss, slack = objective.loss, epsilon(theta) ** 0.7
    _, output, y = objective.view(block, theta)

    def count(direction: Array) -> Array:
        change = objective.view(block, direction)[1]
        if loss.margin is None:  # a user's loss: go far that way, and see
            before, after = (loss.per_row(o, y)[:, None] for o in (output, output + 64 * change))
            narrowed = ~(after <= before + slack * abs(before))
            widened = after < before - abs(before) / 2
        else:
            settled = loss.margin(output, y) > -math.log(slack)  # these rows no longer steer
            margin = loss.margin(change, y)
            narrowed, widened = ~(margin >= -slack) & ~settled, margin > 0.1
        return (jnp.stack([narrowed, widened]) & block.live[:, None]).sum(axis=(1, 2), dtype=int)

    return jax.vmap(count, out_axes=1)(directions)
