"""The data arguments as arrays of agreeing shapes, before anything is encoded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, is_tracer
from jaxreg.inputs import tables
from jaxreg.inputs.tables import Column, Frame
from jaxreg.rows.packing import is_sparse
from jaxreg.rows.shards import Shards


class Raw(NamedTuple):
    X: Any  # a matrix, a SciPy CSR matrix, a `Frame` or `Shards`
    y: Array | Column | None  # (m,) or (m, k), of any dtype
    weight: Array | None  # (m,)
    where: str = ""  # follows a row number in a message

    @property
    def live(self) -> np.ndarray | None:
        """Which rows count, or None for all. Traced weights leave that open."""
        if self.weight is None or is_tracer(self.weight):
            return None
        return None if (live := self.weight != 0).all() else live


def parse(X: Any, y: Any, weight: Any, where: str = "", keep_on_device: bool = False) -> Raw:
    tables.check_indexes(X, y=y, sample_weight=weight)
    frame = tables.as_frame(X)
    if frame is not None:
        frame, y = frame.without(y, "y")
        frame, weight = frame.without(weight, "sample_weight")
    elif isinstance(y, str):
        raise ValueError(f"y={y!r} names a column, but X is not a table; pass the values as y")
    X = _matrix(X) if frame is None else frame
    y = None if y is None else per_row(y)
    weight = None if weight is None else numbers("sample_weight", per_row(weight, "sample_weight"))

    m = X.shape[0]
    if y is not None and (len(y.shape) not in (1, 2) or y.shape[0] != m or 0 in y.shape[1:]):
        raise ValueError(f"X has {m} rows, so y must have shape ({m},) or ({m}, k), not {y.shape}")
    if weight is not None and weight.shape not in ((m,), (m, 1)):
        raise ValueError(
            f"X has {m} rows, so sample_weight must have shape ({m},), not {weight.shape}"
        )
    if isinstance(X, jax.Array) and not is_tracer(X):
        if keep_on_device and _lives_on_devices(X):
            X = Shards(X)
            y, weight = (None if v is None else X.local(v) for v in (y, weight))
        elif not _lives_on_devices(X):
            X = np.asarray(X)  # shares its memory
    y, weight = (
        np.asarray(v) if isinstance(v, jax.Array) and not is_tracer(v) else v for v in (y, weight)
    )
    return Raw(X, y, None if weight is None else weight.reshape(-1), where)


def dense_matrix(X: Any) -> Array:
    """X alone, as one array of numbers."""
    if (frame := X if isinstance(X, Frame) else tables.as_frame(X)) is not None:
        return np.stack([column.numbers("X") for column in frame.columns.values()], axis=1)
    return _matrix(_dense(X))


def numbers(name: str, values: Any) -> Array:
    """The array itself if it holds real numbers, in whatever dtype."""
    if isinstance(values, Column):
        return values.numbers(name)
    kind = values.dtype.kind
    if kind in "biuf" or jnp.issubdtype(values.dtype, jnp.floating):
        return values
    if kind == "c":
        raise ValueError(f"{name} holds complex numbers; pass their real and imaginary parts apart")
    advice = {
        "X": "encode it as numbers, or pass a table, whose text columns become indicators",
        "y": 'for class labels use loss="log_loss" or "softmax"',
    }.get(name, "encode it as numbers")
    if kind != "O":
        what = "text" if kind in "UST" else "dates" if kind == "M" else f"dtype {values.dtype}"
        raise ValueError(f"{name} holds {what}, not numbers; {advice}")
    for position, value in np.ndenumerate(values):
        if not (value is None or hasattr(value, "__float__")) or isinstance(value, str):
            place = ", column ".join(map(str, position))
            raise ValueError(f"{name} holds {value!r} in row {place}, not a number; {advice}")
    return values.astype(np.float64)


def _array(name: str, values: Any) -> Array:
    if isinstance(values, jax.Array):
        return values
    if np.ma.isMaskedArray(values) and (mask := np.ma.getmaskarray(values)).any():
        row = np.argwhere(np.atleast_1d(mask))[0][0]
        raise ValueError(
            f"{name} has {mask.sum()} masked entries, first in row {row}; drop or fill them"
        )
    try:
        return np.asarray(values)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular; give all its rows one length") from error


def _matrix(X: Any) -> Any:
    matrix = numbers("X", X if is_sparse(X) else _array("X", X))
    if matrix.ndim not in (1, 2):
        raise ValueError(
            f"X must be rows by features, or 1-d for one feature, not of shape {matrix.shape}"
        )
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    if is_sparse(matrix) and not (matrix := matrix.tocsr()).has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def per_row(y: Any, name: str = "y") -> Array | Column:
    """An argument with an entry for each row, of any type."""
    if isinstance(y, Column | np.ndarray) and not np.ma.isMaskedArray(y):
        return y if isinstance(y, Column) else np.asarray(y)
    if (column := tables.as_column(y)) is not None:
        return column
    if (frame := y if isinstance(y, Frame) else tables.as_frame(y)) is not None:
        columns: Sequence[Column] = list(frame.columns.values())
        return np.stack([c.numbers(name) if c.is_number else c.values() for c in columns], axis=1)
    return _array(name, _dense(y))


def _dense(values: Any) -> Any:
    return values.toarray() if is_sparse(values) else values


def _lives_on_devices(X: jax.Array) -> bool:
    if X.is_fully_replicated:
        return next(iter(X.devices())).platform != "cpu" and X.is_fully_addressable
    return True
