"""The scores, as sums over rows and what is concluded from them."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp

from jaxreg.arrays import Array, namespace
from jaxreg.model.losses import Loss, class_index


class Errors(NamedTuple):
    """For each target. Distances are from a typical value, so an offset cannot cancel."""

    squared: Array
    absolute: Array
    distance: Array
    distance_squared: Array
    size_squared: Array


class Hits(NamedTuple):
    """`(targets, classes)`: the weight of each class, and how much of it was predicted right."""

    members: Array
    right: Array


class Sums(NamedTuple):
    weight: Array
    loss: Array
    details: Errors | Hits


def sums(
    loss: Loss, output: Array, y: Array, typical: Array, total: Callable[[Array], Array]
) -> Sums:
    """`total` takes the weighted sum over rows."""
    if loss.classifies:
        members = y[:, None, :] if loss.coupled else jnp.stack([1 - y, y], axis=2)
        chosen = class_index(loss, output)[:, :, None] == jnp.arange(members.shape[2])
        details = Hits(total(members), total(members * chosen))
    else:
        error, distance = loss.mean(output) - y, y - typical
        details = Errors(*map(total, (error**2, abs(error), distance, distance**2, y**2)))
    return Sums(total(jnp.ones_like(y[:, 0])), total(loss.per_row(output, y)), details)


def conclude(total: Sums) -> dict[str, Array]:
    xp, (weight, _, details) = namespace(total.weight), total
    scores = {"loss": total.loss / weight}
    if isinstance(details, Hits):
        present = details.members > 0
        recall = details.right / xp.where(present, details.members, 1)
        scores["accuracy"] = details.right.sum(axis=1).mean() / weight
        classes = present.sum(axis=1, dtype=recall.dtype)
        scores["balanced_accuracy"] = (recall.sum(axis=1) / classes).mean()
        return scores
    spread = details.distance_squared - details.distance**2 / weight
    # A constant target has no spread to explain: it scores 1 if fitted to rounding, else 0.
    perfect = details.squared <= (8 * xp.finfo(spread.dtype).eps) ** 2 * details.size_squared
    r2 = xp.where(spread > 0, 1 - details.squared / xp.where(spread > 0, spread, 1), perfect)
    scores["rmse"] = xp.sqrt(details.squared / weight).mean()
    return scores | {"mae": details.absolute.mean() / weight, "r2": r2.mean()}


def auc(scores: Array, positive: Array, negative: Array) -> Array:
    """The chance that a positive outranks a negative, a tie counting half; NaN with one class.

    The arguments are `(targets, rows)`, and the last two hold weights.
    """
    xp, areas = namespace(scores), []
    for score, up, down in zip(scores, positive, negative, strict=True):
        order = xp.argsort(score)
        score, up, down = score[order], up[order], down[order]
        below = xp.concatenate([0 * down[:1], xp.cumsum(down)])
        beaten = (
            below[xp.searchsorted(score, score, "left")]
            + below[xp.searchsorted(score, score, "right")]
        )
        areas.append((up * beaten).sum() / (2 * up.sum() * below[-1]))
    return xp.stack(areas).mean()
