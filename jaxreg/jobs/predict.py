"""Predictions, from the centred form that a model keeps."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np

from jaxreg.arrays import Array, namespace, stack, tracing
from jaxreg.inputs import door
from jaxreg.inputs.data import Data
from jaxreg.inputs.door import Call
from jaxreg.jobs import assemble
from jaxreg.model.features import Features
from jaxreg.model.losses import SQUARED_ERROR, Loss, class_index, probabilities
from jaxreg.model.model import Model
from jaxreg.model.schema import Schema
from jaxreg.model.status import Status
from jaxreg.rows.chunk import Block, Chunk
from jaxreg.rows.design import Dense, design
from jaxreg.rows.host import HostRows
from jaxreg.rows.mesh import transformed
from jaxreg.rows.shards import ShardRows

type Kind = Literal["raw", "mean", "probabilities", "class"]

FEW_ENTRIES = 2**16  # NumPy is done with these before a compiled call would start


def predict(model: Model, X: Any, *, raw: bool = False) -> Array:
    """The prediction for each row of `X`: a value, a mean count or a class label.

    `raw=True` gives the linear output, such as logits. A stack of models adds its leading axes.
    Under a transformation, text labels come as class indices.

    >>> model = jaxreg.fit(1.7e9 + np.arange(4), [1, 3, 5, 7])
    >>> jaxreg.predict(model, [1.7e9 + 4]).round(9)
    array([9.])
    """
    check_model(model)
    return _predict(model, X, "raw" if raw else "mean" if model.schema.labels is None else "class")


def predict_proba(model: Model, X: Any) -> Array:
    """The probability of each of `model.classes`, as `(m, classes)`.

    >>> model = jaxreg.fit([0, 0, 0, 0, 1, 1], ["a", "a", "a", "b", "a", "b"], loss="log_loss")
    >>> jaxreg.predict_proba(model, [0, 1]).round(6).tolist()
    [[0.75, 0.25], [0.5, 0.5]]
    """
    check_model(model)
    if model.schema.labels is None:
        raise ValueError(
            'predict_proba needs a model with loss="log_loss" or "softmax"; use predict'
        )
    return _predict(model, X, "probabilities")


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        hint = "; pass its .model" if hasattr(model, "model") else ""
        raise ValueError(f"the first argument must be a Model, not a {type(model).__name__}{hint}")


def for_each_model(call: Call, model: Model, function: Callable[[Model], Any]) -> Any:
    """`function(model)`, with the leading axes of a stack put before its result."""
    if not np.ndim(model.status):
        return function(model)
    inner = functools.partial(for_each_model, call, function=function)
    return (
        jax.vmap(inner)(model)
        if call.traced
        else stack([inner(model[i]) for i in range(len(model))])
    )


def outputs(call: Call, data: Data, model: Model) -> Array:
    """The linear output of one model, `(m, k)`."""
    rows, (features, theta) = data.rows, data.place(model)
    if call.traced:
        return transformed(_all_outputs, rows, None, features, theta, by_row=True)
    output = rows.product(features, theta) if isinstance(rows, HostRows) else None
    if output is None and isinstance(rows, HostRows) and len(rows) * theta.size <= FEW_ENTRIES:
        output = block_outputs(rows.as_block(), features, theta)
    if output is None:
        output = rows.map(block_outputs, features, theta)
    return output if data.origin.y is None else output + data.origin.y


def block_outputs(block: Block, features: Features, theta: Array) -> Array:
    return design(block, features).times(theta)


def _all_outputs(rows: Chunk, _: None, features: Features, theta: Array) -> Array:
    # One block, because the gradient of a loop over blocks would copy X for each of them.
    return block_outputs(rows.as_one_block().block(0), features, theta)


def _predict(model: Model, X: Any, kind: Kind) -> Array:
    if (result := _without_the_door(model, X, kind)) is not None:
        return result
    model = assemble.concrete(model)
    with door.enter(X) as call:
        given = call.read_features(model.schema, X)

        def one(model: Model) -> Array:
            data = given
            if call.on_host and call.dtype != np.float64:  # add a large intercept on the host
                data = data._replace(origin=data.origin._replace(y=model.theta[-1].astype(float)))
            output = outputs(call, data, model)
            if not call.traced and not np.isfinite(output).all():
                explain(data, model)
            return _shaped(output, model.schema, kind)

        result = for_each_model(call, model, one)
        if kind == "class" and model.classes is not None:
            if model.classes.dtype.kind not in "biuf":
                return result if call.traced else model.classes[result]
            result = namespace(result).asarray(model.classes)[result]
        elif call.on_host:
            result = result.astype(np.float64, copy=False)
        if isinstance(given.rows, ShardRows) and not np.ndim(model.status):
            return given.rows.piece.X.spread(result)
        return result if call.on_host else call.deliver(result)


def _without_the_door(model: Model, X: Any, kind: Kind) -> np.ndarray | None:
    """For a few plain rows, on which the door's checks would take most of the time."""
    schema, theta = model.schema, model.theta
    if not (type(X) is type(theta) is np.ndarray and theta.dtype == np.float64) or tracing():
        return None
    is_plain = X.dtype.char in "dfl" and X.shape[1:] == (schema.numbers,) and not schema.categories
    if not is_plain or theta.ndim > 2 or len(X) * theta.size > FEW_ENTRIES:
        return None
    with np.errstate(all="ignore"):
        output = Dense(model.features.outer(model.features.monomials(X))).times(theta)
        result = _shaped(output, schema, kind)
    if not np.isfinite(output).all():  # the door will say why
        return None
    return np.asarray(model.classes)[result] if kind == "class" else result


def _shaped(output: Array, schema: Schema, kind: Kind) -> Array:
    loss = SQUARED_ERROR if schema.loss is None else schema.resolved_loss()
    result = finish(output, loss, kind)
    has_axis = schema.target_shape and (kind == "raw" or not loss.has_idle_level)
    return result if has_axis else result[:, 0]


def finish(output: Array, loss: Loss, kind: Kind) -> Array:
    if kind == "probabilities":
        return probabilities(loss, output)
    if kind == "class":
        return class_index(loss, output)
    return loss.mean(output) if kind == "mean" else output


def explain(data: Data, model: Model) -> None:
    if not np.isfinite(model.theta).all():
        raise ValueError(
            "the model has no finite coefficients, "
            f"since its status is {Status(int(model.status)).name}"
        )
    data.raise_fault()
