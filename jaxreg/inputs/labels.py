"""Class labels of any type, to and from class indices."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, is_tracer
from jaxreg.inputs.tables import Column
from jaxreg.model.losses import Loss
from jaxreg.model.schema import Labels

MOST_CLASSES = 10_000
FEW_CLASSES = 8


def is_one_hot(y: Array | Column, loss: Loss) -> bool:
    return loss.coupled and len(y.shape) == 2 and y.shape[1] > 1


def occurring(y: np.ndarray | Column, live: np.ndarray | None) -> np.ndarray:
    """The distinct labels of the rows that count, without missing ones."""
    compact = _compact(y)
    if isinstance(compact, tuple):
        distinct, codes = compact
        codes = codes if live is None else codes[live]
        return _sorted([distinct[i] for i in np.flatnonzero(np.bincount(codes.ravel() + 1)[1:])])
    y = (compact if live is None else compact[live]).reshape(-1)
    # Sorting a million labels takes longer than the fit. A sample nearly always holds them all.
    found = np.unique(y[:: len(y) // 256 + 1])
    if len(found) > FEW_CLASSES:
        found = np.unique(y)
    elif len(y) >= 256:
        found = np.union1d(found, y[_positions(y, found) < 0])
    return found[found == found]


def factorize(y: np.ndarray | Column) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, and each row's position among them: −1 if it is missing."""
    y = y if isinstance(y, Column) else np.asarray(y)
    distinct = occurring(y, None)
    return distinct, encode(y, Labels.of(distinct), None, "", strict=False)


def union(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind != b.dtype.kind:
        return _sorted([*a.tolist(), *b.tolist()])
    return np.union1d(a, b)


def declared(classes: Any) -> np.ndarray:
    if is_tracer(classes):
        raise ValueError("classes cannot be traced; pass a list or a NumPy array")
    values = np.asarray(classes)
    if values.ndim != 1 or (values != values).any():
        raise ValueError(f"classes must be a list of labels, not {classes!r}")
    return _sorted(values.tolist()) if values.dtype == object else np.unique(values)


def check_count(classes: np.ndarray, loss: Loss) -> Labels:
    some = ", ".join(map(repr, classes[:5].tolist())) + ", ..." * (len(classes) > 5)
    if len(classes) < 2:
        found = f"only one class, {some}" if some else "no labels"
        raise ValueError(f'y has {found}; loss="{loss.name}" needs rows of at least two classes')
    fractional = classes.dtype.kind == "f" and len(classes) > 20 and (classes % 1 != 0).any()
    if fractional or len(classes) > MOST_CLASSES:
        why = "look like measurements" if fractional else f"are above the limit of {MOST_CLASSES:,}"
        raise ValueError(
            f"the {len(classes):,} classes of y ({some}) {why}; "
            'loss="log_loss" and "softmax" take labels, and "squared_error" takes quantities'
        )
    if len(classes) > 2 and not loss.coupled:
        raise ValueError(
            f'y has {len(classes)} classes ({some}), but "log_loss" takes two; use loss="softmax"'
        )
    return Labels.of(classes)


def encode(
    y: Array | Column, labels: Labels, live: np.ndarray | None, where: str, strict: bool
) -> Array:
    """Class indices. Unless `strict`, an unknown label is −1, which the loss refuses later."""
    classes = labels.array
    if is_tracer(y):
        if classes.dtype.kind not in "biuf":
            return y
        matches = jnp.asarray(y)[..., None] == classes
        return jnp.where(matches.any(axis=-1), matches.argmax(axis=-1), -1)
    compact = _compact(y)
    if isinstance(compact, tuple):
        position = {label: index for index, label in enumerate(labels.values)}
        of_code = [position.get(label, -1) for label in compact[0]]
        index = np.array([*of_code, -1], _index_dtype(classes))[compact[1]]
    else:
        index = _positions(compact, classes)
    if strict and index.min(initial=0) < 0:
        faults = np.argwhere((index < 0) if live is None else ((index < 0).T & live).T)
        if len(faults):
            at = tuple(faults[0])
            label = (
                [*compact[0], None][compact[1][at]]
                if isinstance(compact, tuple)
                else compact[at].item()
            )
            if label is None or label != label:
                raise ValueError(
                    f"y has a missing label (NaN or null) in row {at[0]}{where}; drop or fill it"
                )
            raise ValueError(
                f"y has the label {label!r} in row {at[0]}{where}, which is not among the classes "
                f"{list(labels.values[:12])}; drop those rows or add it to classes"
            )
    return index


def _compact(y: np.ndarray | Column) -> np.ndarray | tuple[list[Any], np.ndarray]:
    """An array that NumPy can compare, or else the distinct objects and each entry's position."""
    if isinstance(y, Column):
        is_plain = y.dtype.is_numeric() and not y.series.null_count()
        return y.numbers("y") if is_plain else y.levels
    if y.dtype.kind == "c":
        raise ValueError("y holds complex numbers, which cannot be class labels")
    if y.dtype.kind not in "OT":
        return y.astype(np.float32) if y.dtype.kind == "V" else y
    position: dict[Any, int] = {}
    codes = [
        -1 if _is_missing(label) else position.setdefault(label, len(position)) for label in y.flat
    ]
    return list(position), np.array(codes, np.intp).reshape(y.shape)


def _is_missing(label: Any) -> bool:
    same = label == label  # pandas' NA gives neither True nor False
    return label is None or (same is not True and same is not np.True_)


def _positions(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if len(classes) > FEW_CLASSES and y.dtype.kind == classes.dtype.kind:
        index = np.searchsorted(classes, y).clip(max=len(classes) - 1)
        return np.where(classes[index] == y, index, -1).astype(_index_dtype(classes))
    index = np.full(y.shape, -1, np.int16)
    for position, label in enumerate(classes):
        index += (y == label) * np.int16(position + 1)
    return index


def _index_dtype(classes: np.ndarray) -> type:
    return np.int16 if len(classes) < 2**15 else np.int32


def _sorted(labels: list[Any]) -> np.ndarray:
    try:
        labels = sorted(set(labels))
    except TypeError as error:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(
            f"y mixes labels that cannot be ordered ({kinds}); give them one type"
        ) from error
    simple = all(isinstance(label, str | int | float | np.generic) for label in labels)
    return np.array(labels) if simple else np.fromiter(labels, object)
