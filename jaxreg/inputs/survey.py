"""Learn a model's schema from its data. Surveys of separate lots of rows merge."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.arrays import is_tracer
from jaxreg.inputs import arguments, categories, labels
from jaxreg.inputs.raw import Raw
from jaxreg.inputs.tables import Frame
from jaxreg.model.losses import Loss, LossLike, resolve
from jaxreg.model.schema import Schema


class Request(NamedTuple):
    """The arguments that shape a model."""

    loss: LossLike
    degree: int
    standardize: bool
    intercept: bool
    categorical: tuple[str, ...]
    classes: np.ndarray | None
    penalised: bool

    @property
    def classifier(self) -> Loss | None:
        return loss if not callable(self.loss) and (loss := resolve(self.loss)).classifies else None


def request(
    loss: LossLike,
    degree: Any,
    standardize: Any,
    intercept: Any,
    categorical: Any,
    classes: Any,
    alpha: Any,
) -> Request:
    listed = [categorical] if isinstance(categorical, str) else categorical
    asked = Request(
        loss,
        degree=arguments.whole_number("degree", degree, 1),
        standardize=arguments.flag("standardize", standardize),
        intercept=arguments.flag("intercept", intercept),
        categorical=() if listed is None else tuple(map(str, listed)),
        classes=None if classes is None else labels.declared(classes),
        penalised=not arguments.is_zero(alpha),
    )
    if asked.classifier is None and classes is not None:
        raise ValueError(
            'classes is only for loss="log_loss" and "softmax"; set the loss or leave it out'
        )
    return asked


class Survey(NamedTuple):
    numbers: int
    names: tuple[str, ...] | None
    levels: dict[str, categories.Tally]
    declared: frozenset[str]  # the columns whose dtype says that they are categories
    target_shape: tuple[int, ...]
    classes: np.ndarray | None


def needs_all_rows(first: Survey, asked: Request) -> bool:
    return bool(first.levels) or (asked.classifier is not None and asked.classes is None)


def survey(raw: Raw, asked: Request, first: Survey | None = None) -> Survey:
    """Later lots of a stream take the roles of their columns from the `first`."""
    if raw.y is None:
        raise ValueError("y is missing; pass the targets, or the name of a column of X")
    shape, classes = tuple(raw.y.shape[1:]), None
    if (loss := asked.classifier) is not None:
        classes = _classes(raw, loss, asked.classes)
    if not isinstance(raw.X, Frame):
        if asked.categorical:
            raise ValueError(
                "categorical names columns of a table, but X is not one; pass a dataframe"
            )
        return Survey(raw.X.shape[1], None, {}, frozenset(), shape, classes)

    frame = raw.X
    listed = [frame.column(name, "categorical").name for name in asked.categorical]
    if first:
        chosen = list(first.levels)
    else:
        chosen = [name for name, c in frame.columns.items() if name in listed or c.is_text]
    names = tuple(name for name in frame.columns if name not in chosen)
    for column in (frame[name] for name in names):
        if not column.is_number and not first:
            kind = "dates or times" if column.dtype.is_temporal() else "values"
            raise ValueError(
                f'X has {kind} of type {column.dtype} in column "{column.name}", '
                f"from row 0{raw.where}; "
                f'turn them into numbers, drop the column, or pass categorical=["{column.name}"]'
            )
    wanted_by = f"a row{raw.where}"
    levels = {
        name: categories.tally(frame.column(name, wanted_by), raw.live, raw.where)
        for name in chosen
    }
    declared = frozenset(name for name in chosen if categories.is_declared(frame[name]))
    return Survey(len(names), names, levels, declared, shape, classes)


def merge(a: Survey | None, b: Survey | None) -> Survey | None:
    if a is None or b is None:
        return a or b
    levels = {
        name: categories.merge(seen, b.levels.get(name, {})) for name, seen in a.levels.items()
    }
    classes = (
        a.classes if a.classes is None or b.classes is None else labels.union(a.classes, b.classes)
    )
    return a._replace(levels=levels, classes=classes)


def conclude(found: Survey, asked: Request) -> Schema:
    kept = []
    for name, seen in found.levels.items():
        if name not in asked.categorical:
            categories.check(name, seen, name in found.declared)
        # Without an intercept, the first categorical column takes its place.
        has_reference = not asked.penalised and (asked.intercept or bool(kept))
        kept.append(categories.category(name, seen, has_reference))
    shape, known, loss = found.target_shape, None, asked.classifier
    if loss is not None and found.classes is not None:
        known = labels.check_count(found.classes, loss)
        shape = (len(found.classes),) if loss.coupled else shape
    schema = Schema(
        found.numbers,
        found.names,
        tuple(kept),
        asked.degree,
        asked.intercept,
        asked.loss,
        shape,
        known,
    )
    arguments.check_size(schema.numbers, schema.degree, schema.layout.indicators, schema.outputs)
    if schema.layout.terms == 0 and not kept:
        raise ValueError("X has no columns; give it at least one feature")
    return schema


def _classes(raw: Raw, loss: Loss, given: np.ndarray | None) -> np.ndarray:
    y: Any = raw.y
    if given is not None:
        return given
    if labels.is_one_hot(y, loss):
        return np.arange(y.shape[1])
    if not is_tracer(y):
        return labels.occurring(y, raw.live)
    if loss.coupled:
        raise ValueError('traced labels for "softmax" need classes=[...], or else one-hot rows')
    return np.array([0, 1], y.dtype if y.dtype.kind != "V" else np.float32)
