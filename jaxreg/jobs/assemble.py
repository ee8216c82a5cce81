"""From a solver's parameters to a `Model`, and from a `Model` back to a start."""

from dataclasses import replace

import jax
import numpy as np

from jaxreg.arrays import Array, is_tracer, namespace
from jaxreg.inputs import precision
from jaxreg.inputs.data import Data
from jaxreg.inputs.door import Call
from jaxreg.inputs.survey import Request
from jaxreg.model.features import Features, Scaling
from jaxreg.model.model import Model
from jaxreg.model.schema import Schema
from jaxreg.model.status import Status
from jaxreg.rows.moments import Spec


def spec(data: Data, asked: Request, has_l1: bool = False) -> Spec:
    loss, layout = data.schema.resolved_loss(), data.schema.layout
    return Spec(
        loss,
        layout,
        asked.standardize,
        asked.intercept,
        has_l1,
        data.storage_epsilon,
        data.schema.outputs,
    )


def restore(call: Call, data: Data, features: Features, theta: Array) -> tuple[Features, Array]:
    """Undo the origin that the door subtracted, in float64 where the result may have it."""
    if call.on_host and theta.dtype != np.float64:
        features, theta = jax.tree.map(lambda leaf: leaf.astype(np.float64), (features, theta))
    if data.origin.y is not None:
        xp = namespace(theta)
        theta = xp.concatenate(
            [theta[..., :-1, :], theta[..., -1:, :] + data.origin.y.astype(theta.dtype)], axis=-2
        )
    distance = precision.distance(None, data.origin.X)
    return features if distance is None else features.moved(distance.astype(theta.dtype)), theta


def coefficients(schema: Schema, raw: Array) -> tuple[Array, Array]:
    coef, intercept = raw[..., :-1, :], raw[..., -1, :]
    return (coef, intercept) if schema.target_shape else (coef[..., 0], intercept[..., 0])


def idle_level(data: Data, raw: Array) -> Array:
    """What to subtract so that softmax's intercepts sum to 0."""
    if not (data.schema.intercept and data.schema.resolved_loss().has_idle_level):
        return 0
    is_intercept = (np.arange(raw.shape[-2]) == raw.shape[-2] - 1)[:, None]
    return is_intercept * raw[..., -1:, :].mean(axis=-1, keepdims=True)


def model(
    call: Call,
    data: Data,
    features: Features,
    theta: Array,
    status: Array,
    rank: Array,
    alpha: Array,
    raw: Array = None,
) -> Model:
    """`theta` and the arguments after it share their leading axes, if any."""
    xp, leading = namespace(theta, status), np.shape(status)
    if call.traced:  # a product, unlike `where`, makes the gradient NaN as well
        failure = xp.where(status == Status.OK, 1, xp.nan).astype(theta.dtype)
        theta = theta * failure[..., None, None]
    restored, theta = restore(call, data, features, theta)
    raw = restored.convert(theta) if raw is None else raw
    if data.schema.intercept and data.schema.resolved_loss().has_idle_level:
        level = idle_level(data, raw)
        # The centred form takes it only if it is more than rounding, and costs few digits.
        eps = np.finfo(call.dtype).eps
        real = abs(level) > eps**0.5 * abs(raw[..., -1:, :]).max(axis=-1, keepdims=True)
        harmless = abs(level) < eps**-0.4
        raw, theta = raw - level, theta - level * (real & harmless)
    features, origin = (restored, None) if call.on_host else (features, data.origin.X)
    if leading:
        features, origin = jax.tree.map(
            lambda leaf: xp.broadcast_to(leaf, leading + leaf.shape), (features, origin)
        )
    return Model(
        *coefficients(data.schema, raw),
        status=xp.asarray(status, np.int32),
        rank=xp.asarray(rank, np.int32),
        alpha=xp.asarray(alpha, theta.dtype),
        theta=theta,
        features=features,
        origin=origin,
        schema=data.schema,
    )


def start(data: Data, init: Model) -> tuple[Features, Array]:
    """The parameters of `init`, laid out for these data."""
    if not isinstance(init, Model) or np.ndim(init.status):
        raise ValueError(
            f"init must be one Model, not {'a stack' if isinstance(init, Model) else repr(init)}"
        )
    old, new = init.schema, data.schema
    same_names = old.names is None or new.names is None or old.names == new.names
    if not same_names or _outline(old) != _outline(new):
        raise ValueError(
            f"init has other features, targets or classes ({len(old.feature_names)} terms and "
            f"{old.outputs} outputs) than this fit ({len(new.feature_names)} and {new.outputs}); "
            "give both the same columns in the same order, and the same degree"
        )
    features, theta = data.place(concrete(init))
    if old.categories == new.categories:
        return features, theta
    return _regrouped(features, theta, old, new)


def concrete(model: Model) -> Model:
    """With NumPy leaves, except for those that are traced."""
    return jax.tree.map(lambda leaf: leaf if is_tracer(leaf) else np.asarray(leaf), model)


def _outline(schema: Schema) -> tuple[object, ...]:
    labels = schema.labels and schema.labels.values
    return (
        schema.numbers,
        schema.degree,
        schema.outputs,
        labels,
        [c.name for c in schema.categories],
    )


def _regrouped(
    features: Features, theta: Array, old: Schema, new: Schema
) -> tuple[Features, Array]:
    """Match indicators by level: the two may differ in their levels, or in having a reference."""
    xp, split, dtype = namespace(theta), old.layout.monomials, theta.dtype
    shift, scale = features.outer
    effects = iter(theta[split:-1] / scale[split:, None])
    intercept = theta[-1] - (theta[split:-1] * (shift / scale)[split:, None]).sum(axis=0)
    rows = []
    for before, after in zip(old.categories, new.categories, strict=True):
        effect, zero = {level: next(effects) for level in before.indicated}, 0 * intercept
        reference = effect.get(after.levels[0], zero) * after.has_reference
        rows += [effect.get(level, zero) - reference for level in after.indicated]
        intercept = intercept + reference
    plain = Scaling.identity(len(rows), dtype)
    outer = jax.tree.map(lambda a, b: xp.concatenate([a[:split], b]), features.outer, plain)
    theta = xp.concatenate([theta[:split], xp.stack([*rows, intercept])])
    return replace(features, outer=outer, layout=new.layout), theta
