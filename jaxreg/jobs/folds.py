"""Which rows each fold trains on and is scored on."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array
from jaxreg.descent import sampling
from jaxreg.inputs import arguments, labels, raw
from jaxreg.inputs.data import Data
from jaxreg.rows import processes
from jaxreg.rows.chunk import Block
from jaxreg.rows.fold import Chunked, local_count
from jaxreg.rows.host import HostRows
from jaxreg.rows.shards import ShardRows

MOST_FOLDS = 5000
MOST_INDICES = 2**27  # in the pairs of a splitter, if they are over a hundred


class Complements(Sequence[np.ndarray]):
    """The rows outside each fold, found only when they are asked for."""

    def __init__(self, fold_of_row: np.ndarray, folds: int) -> None:
        self.fold_of_row, self.folds = fold_of_row, range(folds)

    def __len__(self) -> int:
        return len(self.folds)

    def __getitem__(self, fold: Any) -> Any:
        return np.flatnonzero(self.fold_of_row != self.folds[fold])


class Folds(NamedTuple):
    """Sorted numbers of this process's rows."""

    trains: Sequence[np.ndarray]
    tests: Sequence[np.ndarray]

    @property
    def is_partition(self) -> bool:
        return isinstance(self.trains, Complements)


def is_leave_one_out(folds: Any) -> bool:
    if isinstance(folds, str) and folds != "loo":
        raise ValueError(
            f'folds must be a count, the fold of each row, (train, test) pairs or "loo", '
            f"not {folds!r}"
        )
    return isinstance(folds, str)


def make(data: Data, folds: Any, key: Array) -> Folds:
    rows = data.rows
    assert isinstance(rows, Chunked)
    strata, own = _of_all_processes(rows, _strata(data, rows))
    if is_leave_one_out(folds):
        folds = np.arange(len(strata))
    elif not isinstance(folds, Iterable) or getattr(folds, "ndim", None) == 0:
        if hasattr(folds, "split"):
            raise ValueError(
                "folds is a splitter; pass what it yields, as folds=splitter.split(X, y)"
            )
        folds = _shuffled(arguments.whole_number("folds", folds, 2), strata, key)
    folds = folds if hasattr(folds, "__len__") else _read(folds, len(strata))
    if isinstance(folds, list | tuple) and folds and isinstance(folds[0], list | tuple):
        pairs = [_pair(pair, len(strata), index) for index, pair in enumerate(folds)]
        _check(data, strata, len(pairs), (np.bincount(strata[train] + 1) for train, _ in pairs))
        return Folds(*([_local(side, own) for side in sides] for sides in zip(*pairs, strict=True)))

    fold_of_row, count = _numbered(folds, len(strata))
    order = np.argsort(fold_of_row, kind="stable")
    tests = np.split(order, np.cumsum(np.bincount(fold_of_row))[:-1])
    if data.schema.labels is None and strata.min() == 0:
        _check(data, strata, count, ())
    else:
        total = np.bincount(strata + 1)
        left = (total - np.bincount(strata[test] + 1, minlength=len(total)) for test in tests)
        _check(data, strata, count, left)
    mine = fold_of_row if own is None else fold_of_row[own]
    return Folds(Complements(mine, count), [_local(test, own) for test in tests])


def _read(folds: Iterable[Any], rows: int) -> list[Any]:
    """Stops at the limit, since a splitter's pairs are each as long as the data."""
    items, most = [], min(MOST_FOLDS, max(MOST_INDICES // rows, 100))
    for item in folds:
        items.append(item)
        if isinstance(item, list | tuple) and len(items) > most:
            raise ValueError(
                f"folds has more (train, test) pairs than the limit of {most:,} for {rows:,} rows; "
                'use fewer, or pass "loo" or the fold of each row'
            )
    return items


def _strata(data: Data, rows: Chunked) -> np.ndarray:
    """Each row's class, or 0 for regression; −1 if it has no weight."""
    classifies = data.schema.labels is not None
    if not classifies and isinstance(rows, HostRows) and rows.piece.weight is None:
        return np.zeros(local_count(rows), np.int16)
    return rows.map(_stratum, classifies=classifies, coupled=data.schema.resolved_loss().coupled)


def _stratum(block: Block, *, classifies: bool, coupled: bool) -> Array:
    label = block.y.argmax(axis=1) if coupled else block.y[:, 0] > 0
    return jnp.where(block.live, label * classifies, -1).astype(np.int16)


def _of_all_processes(rows: Chunked, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The values of every row, and which rows are this process's: None for all."""
    if not rows.collective:
        return values, None
    if isinstance(rows, ShardRows):
        own = rows.piece.X.local(np.arange(len(rows.piece.X.array)))
    else:
        own = processes.count_before(len(values)) + np.arange(len(values))
    places, values = map(np.concatenate, zip(*processes.share((own, values)), strict=True))
    return values[places.argsort()], own


def _local(rows: np.ndarray, own: np.ndarray | None) -> np.ndarray:
    return rows if own is None else np.searchsorted(own, rows[np.isin(rows, own)])


def _shuffled(count: int, strata: np.ndarray, key: Array) -> np.ndarray:
    """Shuffle each class, and deal the rows out in turn."""
    if count > (usable := int((strata >= 0).sum())):
        raise ValueError(
            f"folds={count} is more than the {usable} rows of positive weight; use fewer folds"
        )
    generator = np.random.default_rng(sampling.fold_in(key, sampling.FOR_SPLIT))
    order = generator.permutation(len(strata))
    order = order[np.argsort(-strata[order], kind="stable")] if strata.any() else order
    folds = np.empty(len(strata), np.int16 if count <= MOST_FOLDS else int)
    folds[order] = np.arange(len(strata)) % count
    return folds


def _numbered(folds: Any, rows: int) -> tuple[np.ndarray, int]:
    names = raw.per_row(folds, "folds")
    if names.shape != (rows,):
        raise ValueError(
            f"folds must give the fold of each of the {rows} rows, but has shape {names.shape}"
        )
    distinct, fold_of_row = labels.factorize(names)
    if fold_of_row.min() < 0:
        raise ValueError(f"folds has a missing value in row {fold_of_row.argmin()}; give it a fold")
    if len(distinct) < 2:
        raise ValueError("folds puts every row in one fold, which leaves none to train on")
    return fold_of_row, len(distinct)


def _pair(pair: Any, rows: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
    def side(name: str, given: Any) -> np.ndarray:
        index = np.asarray(given)
        index = np.flatnonzero(index) if index.dtype == bool and index.shape == (rows,) else index
        if index.size == 0:
            raise ValueError(f"fold {fold} of folds has no {name} rows; give it some")
        if (
            index.ndim != 1
            or index.dtype.kind not in "iu"
            or not 0 <= index.min() <= index.max() < rows
        ):
            raise ValueError(
                f"the {name} rows of fold {fold} of folds must be numbers from 0 to {rows - 1}"
            )
        return np.sort(index)

    if len(pair) != 2:
        raise ValueError(
            f"each item of folds must be (train, test), but item {fold} has {len(pair)} parts"
        )
    train, test = side("training", pair[0]), side("test", pair[1])
    if (both := np.isin(test, train)).any():
        raise ValueError(
            f"fold {fold} of folds both trains and tests on row {test[both][0]}; keep them apart"
        )
    return train, test


def _check(data: Data, strata: np.ndarray, folds: int, trained: Iterable[np.ndarray]) -> None:
    """`trained` has each fold's count of training rows by stratum."""
    if folds > MOST_FOLDS:
        raise ValueError(
            f"{folds:,} folds are above the limit of {MOST_FOLDS:,} refits; use fewer folds "
            '("loo" needs no refit only for ridge)'
        )
    present = np.bincount(strata + 1)[1:] > 0
    for fold, counts in enumerate(trained):
        missing = present & (np.pad(counts, (0, len(present) + 1 - len(counts)))[1:] == 0)
        if missing.any():
            known = data.schema.labels
            what = (
                f"row of class {known.values[missing.argmax()]!r}"
                if known
                else "row of positive weight"
            )
            raise ValueError(
                f"fold {fold} has no training {what}, so it cannot predict those that it holds "
                "out; spread them over at least two folds, or drop them"
            )
