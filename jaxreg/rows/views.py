"""Stand-ins for a matrix on the host. Each is cut by rows for free, and written out when read."""

from typing import Any

import numpy as np


class Columns:
    """Separate columns, as a table holds them, indexed like the rows of a matrix."""

    def __init__(self, columns: list[np.ndarray], rows: int) -> None:
        self.columns = columns
        self.shape = (rows, len(columns))
        kinds = {column.dtype for column in columns}
        self.dtype = kinds.pop() if len(kinds) == 1 else np.dtype(np.float64)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> Columns:
        count = len(range(len(self))[rows]) if isinstance(rows, slice) else len(rows)
        return Columns([column[rows] for column in self.columns], count)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        matrix = np.array(self.columns, dtype or self.dtype)
        return matrix.reshape(self.shape[::-1]).T


class Centred:
    """An array less an origin. It is narrowed as it is read, when its offset can do no harm."""

    def __init__(self, values: Any, origin: np.ndarray, dtype: np.dtype) -> None:
        self.values, self.origin, self.dtype, self.shape = values, origin, dtype, values.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> Centred:
        return Centred(self.values[rows], self.origin, self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return (np.asarray(self.values, np.float64) - self.origin).astype(dtype or self.dtype)


class Densified:
    """A SciPy matrix that is full enough for dense products to be quicker, a chunk at a time."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.dtype, self.shape = matrix, matrix.dtype, matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> Densified:
        whole = isinstance(rows, slice) and range(len(self))[rows] == range(len(self))
        return self if whole else Densified(self.matrix[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        (m, n), matrix = self.shape, self.matrix
        dense = np.zeros(m * n, dtype or self.dtype)
        dense[np.repeat(n * np.arange(m), np.diff(matrix.indptr)) + matrix.indices] = matrix.data
        return dense.reshape(m, n)
