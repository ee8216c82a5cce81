"""Which dtype a call computes in, and how data loses as little as possible on the way there."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, namespace, platform
from jaxreg.rows.views import Columns, Densified

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
ORIGIN_ROWS = 255


def has_float64() -> bool:
    """Whether the default device computes in float64 at a useful speed."""
    return platform() in ("cpu", "gpu")


def callers_dtype(X: Any, y: Any = None) -> np.dtype:
    """That of the data, in the caller's mode, and at least float32."""
    dtypes = [getattr(X, "dtype", None), y.dtype if isinstance(y, jax.Array) else FLOAT32]
    if not (isinstance(dtypes[0], np.dtype) and jnp.issubdtype(dtypes[0], jnp.floating)):
        dtypes[0] = FLOAT64
    wide = any(dtype.kind == "f" and dtype.itemsize > 4 for dtype in dtypes)
    return np.dtype(jax.dtypes.canonicalize_dtype(FLOAT64 if wide else FLOAT32))


def storage_epsilon(X: Any) -> float:
    """How finely X was rounded before it came."""
    dtypes = {c.dtype for c in X.columns} if isinstance(X, Columns) else {X.dtype}
    floats = [dtype for dtype in dtypes if dtype.kind in "fV"]
    return 2.0**-23 if floats and all(dtype.itemsize <= 4 for dtype in floats) else 2.0**-52


def origin(values: Any, weight: Any, dtype: np.dtype) -> np.ndarray | None:
    """A typical row to subtract before narrowing to `dtype`, or None if nothing would be lost."""
    if dtype == FLOAT64 or not isinstance(values, np.ndarray | Columns | Densified):
        return None
    if values.dtype == FLOAT32 or values.dtype.itemsize < 4:
        return None
    rows = np.flatnonzero(weight > 0) if isinstance(weight, np.ndarray) else np.arange(len(values))
    if len(rows) == 0:
        return np.zeros(values.shape[1])
    sample = np.sort(np.asarray(values[rows[:: len(rows) // ORIGIN_ROWS + 1]], FLOAT64), axis=0)
    position = (~np.isnan(sample)).sum(axis=0, keepdims=True) // 2
    middle = np.take_along_axis(sample, position, axis=0)[0]
    return np.where(abs(middle) < np.finfo(FLOAT32).max, middle, 0)


def in_two_parts(value: np.ndarray) -> np.ndarray:
    """Two rows of float32 whose sum keeps 48 bits."""
    high = value.astype(FLOAT32)
    return np.stack([high, (value - high).astype(FLOAT32)])


def distance(start: Array | None, end: Array | None) -> Array | None:
    """`end − start` for origins in two parts, where None is 0."""
    if start is None and end is None:
        return None
    if namespace(start, end) is np:
        start, end = (None if part is None else part.astype(FLOAT64) for part in (start, end))
    return ((0 if end is None else end) - (0 if start is None else start)).sum(axis=-2)  # pyright: ignore
