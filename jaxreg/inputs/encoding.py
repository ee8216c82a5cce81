"""Rows as numbers, under a schema; and, if a sum then fails, which entry was at fault."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxreg.arrays import is_tracer
from jaxreg.inputs import categories, labels
from jaxreg.inputs.raw import Raw, numbers
from jaxreg.inputs.tables import Frame
from jaxreg.model.losses import Loss
from jaxreg.model.schema import Schema
from jaxreg.rows.chunk import Piece
from jaxreg.rows.packing import is_sparse
from jaxreg.rows.views import Columns

ROWS_AT_A_TIME = 2**22  # divided by the width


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


def raise_fault(
    pieces: Iterable[tuple[str, Piece]], schema: Schema, loss: Loss | None, target_name: str | None
) -> None:
    """Find the entry that made a sum invalid. Good data never pays for this search."""
    for where, (X, y, weight, *_) in pieces:
        live = None
        if weight is not None:
            weight = np.asarray(weight, np.float64)
            _check_finite("sample_weight", weight, None, where)
            if (weight < 0).any():
                row = np.argmax(weight < 0)
                raise ValueError(
                    f"sample_weight is negative ({weight[row, 0]:g}) in row {row}{where}; "
                    "weights must be 0 or more"
                )
            live = weight[:, 0] > 0
        _check_finite("X", X, live, where, schema.names or range(schema.numbers))
        if (
            y is None
            or loss is None
            or (schema.labels is not None and not labels.is_one_hot(y, loss))
        ):
            continue
        y = np.asarray(y, np.float64)
        _check_finite(
            "y",
            y,
            live,
            where,
            range(y.shape[1]) if y.shape[1] > 1 else target_name and [target_name],
        )
        refused = ~loss.accepts(y).all(axis=1) & (True if live is None else live)
        if refused.any():
            row = np.argmax(refused)
            found = f"{'negative: ' * bool(y[row].min() < 0)}{y[row].squeeze()}"
            raise ValueError(
                f'y must be {loss.requirement} for loss="{loss.name}", '
                f"but row {row}{where} is {found}; correct or drop it"
            )


def _check_finite(
    name: str, values: Any, live: np.ndarray | None, where: str, columns: Any = None
) -> None:
    (m, n), first, counts = values.shape, None, 0
    step = m if is_sparse(values) else ROWS_AT_A_TIME // (n + 1) + 1
    for start in range(0, m, max(step, 1)):
        if is_sparse(values):
            entries = values.tocoo()
            bad = ~np.isfinite(entries.data)
            rows, places, found = entries.row[bad], entries.col[bad], entries.data[bad]
        else:
            part = np.asarray(values[start : start + step], np.float64)
            rows, places = np.nonzero(~np.isfinite(part))
            rows, found = rows + start, part[rows, places]
        counted = np.ones(len(rows), bool) if live is None else live[rows]
        counts += np.bincount(places[counted], minlength=n)
        if first is None and counted.any():
            first = next(zip(rows[counted], places[counted], found[counted], strict=True))
    if first is None:
        return
    row, place, value = first
    count = np.asarray(counts)[place]
    plural = "s" * bool(count > 1)
    what = f"missing value{plural} (NaN)" if np.isnan(value) else f"infinite value{plural} (inf)"
    column = (
        ""
        if columns is None
        else " in column "
        + (f'"{columns[place]}"' if isinstance(columns[place], str) else str(place))
    )
    raise ValueError(
        f"{name} has {count} {what}{column}, first in row {row}{where}; drop or fill them"
    )
