"""Scores of a model on data."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, namespace
from jaxreg.inputs import door
from jaxreg.inputs.data import Data
from jaxreg.inputs.door import Call
from jaxreg.jobs import assemble
from jaxreg.jobs.predict import block_outputs, check_model, explain, for_each_model
from jaxreg.model import metrics
from jaxreg.model.features import Features, Layout
from jaxreg.model.losses import Loss
from jaxreg.model.model import Model
from jaxreg.rows import processes
from jaxreg.rows.chunk import Block
from jaxreg.rows.fold import Chunked, Rows, total_count
from jaxreg.rows.host import HostRows
from jaxreg.rows.mesh import transformed
from jaxreg.rows.objective import Objective, mean_losses


def evaluate(
    model: Model, X: Any, y: Any = None, *, sample_weight: Any = None, progress: bool | None = None
) -> dict[str, Array]:
    """Weighted scores, none of which includes the penalty.

    `"loss"` always; `"rmse"`, `"mae"` and `"r2"` for regression, averaged over targets;
    `"accuracy"` and `"balanced_accuracy"` for classes, and `"auc"` for two, except on a stream.

    >>> model = jaxreg.fit([0, 1, 2, 3], [0, 1, 1, 4])
    >>> scores = jaxreg.evaluate(model, [0, 1, 2, 3], [0, 1, 1, 4])
    >>> {name: round(float(value), 3) for name, value in scores.items()}
    {'loss': 0.45, 'mae': 0.55, 'r2': 0.8, 'rmse': 0.671}
    """
    check_model(model)
    loss = model.schema.resolved_loss()
    with door.enter(X, y, progress) as call:
        data = call.read(model.schema, X, y, sample_weight)
        scores = for_each_model(
            call, assemble.concrete(model), lambda one: _score(call, data, one, loss)
        )
        scores = call.deliver(scores)
        return {name: value[()] if call.on_host else value for name, value in scores.items()}


def losses_at(model: Model, X: Any, y: Any, parameters: np.ndarray) -> np.ndarray:
    """The mean loss at each of many `(terms + 1, k)` raw parameters of this kind of model."""
    schema = model.schema
    with door.enter(X, y) as call:
        rows = call.read(schema, X, y, None, centre=False).rows
        features, count = Features.identity(schema.layout, call.dtype), total_count(rows)
        objective = Objective(schema.resolved_loss(), features, np.asarray(count, call.dtype))
        return rows.sum(mean_losses, objective, parameters.astype(call.dtype))


def _score(call: Call, data: Data, model: Model, loss: Loss) -> dict[str, Array]:
    if call.traced:
        return transformed(_scores, data.rows, loss, *data.place(model))
    rows, (features, theta) = data.rows, data.place(model)
    if isinstance(rows, HostRows) and rows.matrix is not None:  # score the outputs themselves
        rows, k = rows.with_columns(rows.matrix.times(features.outer, theta)), theta.shape[1]
        features, theta = Features.identity(Layout(k), rows.dtype), np.eye(k + 1, k)
    scores = _scores(rows, loss, features, theta)
    if np.isnan(scores["loss"]):
        explain(data, model)
    return scores


def _scores(rows: Rows, loss: Loss, features: Features, theta: Array) -> dict[str, Array]:
    if not isinstance(rows, Chunked):  # as for predictions, a loop would make gradients costly
        rows = rows.as_one_block()
    typical = rows.sample().y[0]
    faults, sums = rows.sum(_sums, features, theta, typical, loss=loss)
    scores = metrics.conclude(sums)
    two_classes = loss.classifies and (not loss.coupled or theta.shape[1] == 2)
    if two_classes and (not isinstance(rows, Chunked) or rows.in_memory):
        ranked = rows.map(_ranking, features, theta, loss=loss)
        if isinstance(rows, Chunked) and rows.collective:
            ranked = np.concatenate(processes.share(ranked))
        scores["auc"] = metrics.auc(*ranked.transpose(1, 2, 0))
    xp = namespace(faults)
    failed = xp.where((faults == 0) & (sums.weight > 0), 1, xp.nan).astype(rows.dtype)
    return {name: value * failed for name, value in scores.items()}


def _sums(
    block: Block, features: Features, theta: Array, typical: Array, *, loss: Loss
) -> tuple[Array, metrics.Sums]:
    output = jnp.where(block.live[:, None], block_outputs(block, features, theta), 0)
    allowed = (loss.accepts(block.y) & jnp.isfinite(block.y) & jnp.isfinite(output)).all(axis=1)
    faults = ((block.live & ~allowed) | ~(block.weight >= 0)).sum()
    return faults, metrics.sums(loss, output, block.y, typical, block.total)


def _ranking(block: Block, features: Features, theta: Array, *, loss: Loss) -> Array:
    """`(rows, 3, targets)`: the score, and the row's weight as a positive and as a negative."""
    score, y = block_outputs(block, features, theta), block.y
    if loss.coupled:
        score, y = score[:, 1:] - score[:, :1], y[:, 1:]
    return jnp.stack([score, block.weigh(y), block.weigh(1 - y)], axis=1)
