"""pandas, Polars and Arrow tables, read through narwhals."""

import functools
import sys
from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

LIBRARIES = ("pandas", "polars", "pyarrow", "narwhals")
MOST_COPIED = 2**21  # entries


class Levels(NamedTuple):
    """A column as its distinct values, and each row's position among them: −1 if missing."""

    values: list[Any]
    codes: np.ndarray


class Column:
    def __init__(self, name: str, series: nw.Series) -> None:
        self.name, self.series, self.shape = name, series, (len(series),)

    @functools.cached_property
    def dtype(self) -> nw.dtypes.DType:
        return self.series.dtype

    @functools.cached_property
    def is_number(self) -> bool:
        if self.dtype == nw.Object:
            return all(
                hasattr(v, "__float__") and not isinstance(v, str) for v in self.levels.values
            )
        if self.dtype == nw.Unknown:  # float16, a sparse column, or one of nothing but nulls
            is_empty = self.series.null_count() == self.shape[0]
            return is_empty or np.asarray(self.series.to_native()).dtype.kind in "biuf"
        return self.dtype.is_numeric() or self.dtype == nw.Boolean

    @property
    def is_text(self) -> bool:
        return self.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object) and not self.is_number

    @functools.cached_property
    def levels(self) -> Levels:
        series = self.series
        if series.implementation.is_pandas_like():  # several times faster than through narwhals
            try:
                codes, distinct = series.to_native().factorize()
            except TypeError as error:
                raise self._unreadable() from error
            return Levels(distinct.tolist(), codes)
        if self.dtype == nw.Object or self.dtype.is_nested():
            raise self._unreadable()
        if series.implementation.is_pyarrow() and self.dtype == nw.Categorical:
            native = series.to_native()  # its dictionary need not hold text
            series = nw.from_native(native.cast(native.type.value_type), series_only=True)
        if series.dtype in (nw.Categorical, nw.Enum, nw.String):  # Arrow has several kinds of text
            series = series.cast(nw.String)
        distinct = [value for value in series.drop_nulls().unique().to_list() if value == value]
        if not distinct:
            return Levels([], np.full(len(series), -1))
        codes = series.replace_strict(
            distinct, range(len(distinct)), default=-1, return_dtype=nw.Int32
        )
        return Levels(distinct, codes.fill_null(-1).to_numpy())

    def _unreadable(self) -> ValueError:
        return ValueError(
            f'column "{self.name}" holds lists or other objects, from row 0; '
            "give it one number or one piece of text in each row"
        )

    def values(self) -> np.ndarray:
        """As Python objects, with None where one is missing."""
        return np.array([*self.levels.values, None], object)[self.levels.codes]

    def numbers(self, argument: str, where: str = "") -> np.ndarray:
        """With NaN where one is missing. Shares the table's memory if it can."""
        if self.is_number and self.dtype != nw.Object:
            is_huge = self.dtype in (nw.Int128, nw.UInt128)
            values = np.asarray(
                (self.series.cast(nw.Float64) if is_huge else self.series).to_numpy()
            )
            return (
                values if values.dtype.kind in "biuf" else self.series.cast(nw.Float64).to_numpy()
            )
        distinct, codes = self.levels
        if self.is_number or all(isinstance(value, int | float) for value in distinct):
            return np.array([*distinct, None], np.float64)[codes]
        odd = [i for i, value in enumerate(distinct) if not is_plain_number(value)] or [0]
        row = int(np.argmax(np.isin(codes, odd)))
        advice = ', or for class labels use loss="log_loss" or "softmax"' * (argument == "y")
        raise ValueError(
            f'{argument} needs numbers in column "{self.name}", but row {row}{where} holds '
            f"{distinct[codes[row]]!r}; convert the column to numbers{advice}"
        )


class FloatColumn(Column):
    """A column whose numbers are at hand. Its series is made only if it is needed."""

    is_number, is_text = True, False  # pyright: ignore[reportAssignmentType]

    def __init__(self, name: str, values: np.ndarray, table: Any, position: int) -> None:
        self.name, self.shape = name, values.shape
        self._values, self._table, self._position = values, table, position

    @functools.cached_property
    def series(self) -> nw.Series:  # pyright: ignore[reportIncompatibleVariableOverride]
        return nw.from_native(self._table.iloc[:, self._position], series_only=True)

    def numbers(self, argument: str, where: str = "") -> np.ndarray:
        return self._values


class Frame:
    def __init__(self, columns: dict[str, Column], rows: int) -> None:
        self.columns, self.shape = columns, (rows, len(columns))

    def __getitem__(self, name: Hashable) -> Column:
        return self.column(name, "the model")

    def column(self, name: Hashable, wanted_by: str) -> Column:
        if str(name) not in self.columns:
            names = list(self.columns)
            listed = ", ".join(f'"{known}"' for known in names[:12]) + ", ..." * (len(names) > 12)
            raise ValueError(
                f'{wanted_by} needs column "{name}", but X has only {listed or "no columns"}; '
                + (separator_advice(names[0]) if len(names) == 1 else "")
                + "add or rename the column"
                + ", or pass a single row as a table, not a series" * (len(names) == 1)
            )
        return self.columns[str(name)]

    def without(self, argument: Any, name: str) -> tuple[Frame, Any]:
        """If the argument names columns, take them out of the table and return them for it."""
        if isinstance(argument, tuple) and str(argument) in self.columns:  # of a MultiIndex
            argument = str(argument)
        several = isinstance(argument, list | tuple) and 0 < len(argument) <= len(self.columns)
        several = several and all(isinstance(item, str) for item in argument)
        # As many strings as there are rows may well be labels.
        if several and len(argument) == self.shape[0]:
            several = set(argument) <= set(self.columns)
        if not several and not isinstance(argument, str | int | np.integer):
            return self, argument
        keys: Any = argument if several else [argument]
        taken = {str(key): self.column(key, name) for key in keys}
        rest = {key: column for key, column in self.columns.items() if key not in taken}
        chosen = Frame(taken, self.shape[0]) if several else taken[str(argument)]
        return Frame(rest, self.shape[0]), chosen


def as_frame(X: Any) -> Frame | None:
    if not is_table(X):
        return None
    if (arrow := sys.modules.get("pyarrow")) and isinstance(X, arrow.RecordBatch):
        X = arrow.Table.from_batches([X])
    if not hasattr(type(X), "columns") and (column := as_column(X)) is not None:
        return Frame({column.name: column}, column.shape[0])
    names = [str(name) for name in _names(X)]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f'X has more than one column named "{twice}"; rename or drop one')
    if _is_small_and_floats(X):  # pandas takes longer to make the series than jaxreg to fit them
        values = enumerate(zip(names, X.to_numpy().T, strict=True))
        return Frame({name: FloatColumn(name, v, X, j) for j, (name, v) in values}, len(X))
    frame = nw.from_native(X, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        if names:  # as an array, its columns would be matched by position
            raise ValueError(f"X is a {type(X).__name__}; pass a pandas, Polars or Arrow table")
        return None
    columns = zip(names, frame.iter_columns(), strict=True)
    return Frame({name: Column(name, series) for name, series in columns}, len(frame))


def as_column(values: Any) -> Column | None:
    if not is_table(values):
        return None
    series = nw.from_native(values, allow_series=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return None
    return Column("x0" if series.name in (None, "") else str(series.name), series)


def check_indexes(X: Any, **others: Any) -> None:
    """pandas users expect rows to be matched by index; matching by position would be wrong."""
    pandas = sys.modules.get("pandas")
    kinds = (pandas.DataFrame, pandas.Series) if pandas else ()
    if not isinstance(X, kinds):
        return
    for name, other in others.items():
        if isinstance(other, kinds) and len(other) == len(X) and not X.index.equals(other.index):
            # Equal labels may be stored in different dtypes, which their codes do not show.
            both = X.index.astype(object).append(other.index.astype(object))
            ours, theirs = both.factorize()[0].reshape(2, -1)
            if (differ := ours != theirs).any():
                raise ValueError(
                    f"the indexes of X and {name} differ, first in row {differ.argmax()}; align "
                    f"them with {name}.loc[X.index], or pass {name}.to_numpy() to match rows by "
                    "position"
                )


def is_plain_number(value: Any) -> bool:
    try:
        return bool(np.isfinite(float(value)))
    except TypeError, ValueError:
        return False


def separator_advice(name: str) -> str:
    """Words for a column name that is really a whole header line, else nothing."""
    for separator in ";\t|,":
        if separator in name:
            return (
                "if this is a whole file in one column, "
                f"read it with the separator {separator!r}; else "
            )
    return ""


def _is_small_and_floats(X: Any) -> bool:
    is_small = nw.dependencies.is_pandas_dataframe(X) and X.size <= MOST_COPIED
    return is_small and set(X.dtypes.tolist()) == {np.dtype(np.float64)}


def _names(X: Any) -> Any:
    if hasattr(type(X), "collect"):
        raise ValueError("X is a lazy table; call its collect(), or feed it through jaxreg.stream")
    return X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", ())


def is_table(value: Any) -> bool:
    """Whether it is a table or a column from one of the libraries."""
    return any(kind.__module__.startswith(LIBRARIES) for kind in type(value).__mro__)
