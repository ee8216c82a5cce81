"""Which entry made a sum invalid. Good data never pay for this search."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxreg.inputs import labels
from jaxreg.model.losses import Loss
from jaxreg.model.schema import Schema
from jaxreg.rows.chunk import Piece
from jaxreg.rows.packing import is_sparse

ENTRIES_AT_A_TIME = 2**22


def check(pieces: Iterable[tuple[str, Piece]], schema: Schema, target_name: str | None) -> bool:
    """Raise at the first bad entry. If there is none, return whether any row has weight."""
    loss, weighed = None if schema.loss is None else schema.resolved_loss(), False
    for where, (X, y, weight, *_) in pieces:
        live = np.ones(X.shape[0], bool) if weight is None else _check_weights(weight, where)
        weighed = weighed or bool(live.any())
        _check_finite("X", X, live, where, schema.names or range(schema.numbers))
        if y is not None and loss and (schema.labels is None or labels.is_one_hot(y, loss)):
            _check_targets(np.asarray(y, np.float64), loss, live, where, target_name)
    return weighed


def _check_weights(weight: Any, where: str) -> np.ndarray:
    """Returns which rows count."""
    weight = np.asarray(weight, np.float64)
    _check_finite("sample_weight", weight, np.ones(len(weight), bool), where)
    if (weight < 0).any():
        row = np.argmax(weight < 0)
        raise ValueError(
            f"sample_weight is negative ({weight[row, 0]:g}) in row {row}{where}; "
            "weights must be 0 or more"
        )
    return weight[:, 0] > 0


def _check_targets(
    y: np.ndarray, loss: Loss, live: np.ndarray, where: str, name: str | None
) -> None:
    columns = range(y.shape[1]) if y.shape[1] > 1 else [name] if name else ()
    _check_finite("y", y, live, where, columns)
    if (refused := ~loss.accepts(y).all(axis=1) & live).any():
        row = np.argmax(refused)
        found = f"{'negative: ' * bool(y[row].min() < 0)}{y[row].squeeze()}"
        raise ValueError(
            f'y must be {loss.requirement} for loss="{loss.name}", but row {row}{where} is '
            f"{found}; correct or drop it"
        )


def _check_finite(
    name: str, values: Any, live: np.ndarray, where: str, columns: Sequence[str | int] = ()
) -> None:
    first, counts = None, np.zeros(values.shape[1], int)
    for rows, places, found in _not_finite(values):
        counted = live[rows]
        counts += np.bincount(places[counted], minlength=len(counts))
        first = first or next(
            zip(rows[counted], places[counted], found[counted], strict=True), None
        )
    if first is None:
        return
    row, place, value = first
    plural = "s" * bool(counts[place] > 1)
    what = f"missing value{plural} (NaN)" if np.isnan(value) else f"infinite value{plural} (inf)"
    if columns:
        column = columns[place]
        what += f' in column "{column}"' if isinstance(column, str) else f" in column {column}"
    raise ValueError(
        f"{name} has {counts[place]} {what}, first in row {row}{where}; drop or fill them"
    )


def _not_finite(values: Any) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Their rows, columns and values, a lot at a time."""
    if is_sparse(values):
        entries = values.tocoo()
        bad = ~np.isfinite(entries.data)
        yield entries.row[bad], entries.col[bad], entries.data[bad]
        return
    step = ENTRIES_AT_A_TIME // (values.shape[1] + 1) + 1
    for start in range(0, values.shape[0], step):
        part = np.asarray(values[start : start + step], np.float64)
        rows, places = np.nonzero(~np.isfinite(part))
        yield rows + start, places, part[rows, places]
