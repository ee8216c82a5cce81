"""Rows as numbers, under a schema."""

from typing import Any

from jaxreg.arrays import is_tracer
from jaxreg.inputs import categories, labels
from jaxreg.inputs.raw import Raw, numbers
from jaxreg.inputs.tables import Frame
from jaxreg.model.schema import Schema
from jaxreg.rows.chunk import Piece
from jaxreg.rows.views import Columns


def encode(raw: Raw, schema: Schema) -> Piece:
    X, index = _features(raw, schema)
    y = None if raw.y is None else _targets(raw, schema)
    return Piece(X, y, None if raw.weight is None else raw.weight[:, None], index)


def _features(raw: Raw, schema: Schema) -> tuple[Any, Columns | None]:
    X, (m, n) = raw.X, raw.X.shape
    by_name = isinstance(X, Frame) and schema.names is not None
    if not by_name and schema.categories:
        raise ValueError(
            f'the model has the categorical column "{schema.categories[0].name}", '
            "so X must be a table"
        )
    if not by_name and n != schema.numbers:
        hint = "; for a single row pass [row]" if n == 1 and m == schema.numbers else ""
        raise ValueError(
            f"X has {n} feature{'s' * (n != 1)}{raw.where.replace('of', 'in')}, "
            f"but {schema.numbers} are expected{hint}"
        )
    if not isinstance(X, Frame):
        return X, None
    wanted_by = f"a row{raw.where}" if raw.where else "the model"
    names = schema.variables if by_name else X.columns
    columns = Columns([X.column(name, wanted_by).numbers("X", raw.where) for name in names], m)
    indices, offset, padding = [], 0, schema.layout.indicators
    for known in schema.categories:
        column = X.column(known.name, wanted_by)
        indices.append(categories.encode(column, known, offset, padding, raw.live, raw.where))
        offset += len(known.indicated)
    return columns, Columns(indices, m) if padding else None


def _targets(raw: Raw, schema: Schema) -> Any:
    y: Any = raw.y
    outputs = schema.outputs
    if schema.labels is None or labels.is_one_hot(y, schema.resolved_loss()):
        y = numbers("y", y)
    else:
        y = labels.encode(y, schema.labels, raw.live, raw.where, strict=not is_tracer(raw.weight))
        outputs = 1 if schema.resolved_loss().coupled else outputs
    y = y[:, None] if y.ndim == 1 else y
    if y.shape[1] != outputs:
        raise ValueError(
            f"y has {y.shape[1]} columns{raw.where.replace('of', 'in')}, but {outputs} are expected"
        )
    return y
