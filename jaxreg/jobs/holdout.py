"""The validation data of `train` and `sweep`: given, or held out at random."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, is_tracer
from jaxreg.descent import sampling
from jaxreg.inputs.data import Data
from jaxreg.inputs.door import Call
from jaxreg.inputs.stream import Stream
from jaxreg.rows import packing, resident
from jaxreg.rows.chunk import Chunk, Piece
from jaxreg.rows.fold import Chunked, Rows, Subset, local_count
from jaxreg.rows.stream import StreamRows


class Split(NamedTuple):
    rows: tuple[Rows, Rows | None]  # for training and for validation
    training: Data
    validation: Data | None = None  # if they were given

    def raise_fault(self, side: int) -> NoReturn:
        if side and self.validation:
            with _in_validation():
                self.validation.raise_fault()
        held_out = self.rows[1] is not None and self.validation is None
        self.training.raise_fault("one side of the validation split" if held_out else None)


def split(call: Call, data: Data, validation: Any, key: Array) -> Split:
    if validation is None:
        return Split((data.rows, None), data)
    if isinstance(validation, Stream):
        validation = (validation, None)
    if isinstance(validation, tuple | list) and len(validation) in (2, 3):
        X, y, weight = (*validation, None)[:3]
        with _in_validation():
            given = call.read(data.schema, X, y, weight, data.origin)
        return Split((data.rows, given.rows), data, given)
    if (
        is_tracer(validation)
        or not isinstance(validation, float | np.floating)
        or not 0 < validation < 1
    ):
        raise ValueError(
            "validation must be (X, y), (X, y, weights) or a fraction between 0 and 1 that is "
            f"not traced, not {validation!r}"
        )
    count = local_count(data.rows)
    held = round(validation * count)
    if not 0 < held < count and not getattr(data.rows, "collective", False):
        raise ValueError(
            f"validation={validation:g} of {count} rows leaves the "
            f"{'training' if held else 'validation'} set empty; use another fraction or more rows"
        )
    key = sampling.fold_in(key, sampling.FOR_SPLIT)

    def side(size: int, is_held: bool) -> Rows:
        return _choose(
            data.rows, size, lambda rows: (sampling.permute(rows, count, key) < held) == is_held
        )

    return Split((side(count - held, False), side(held, True)), data)


def _choose(rows: Rows, size: int, chosen: Callable[[Array], Array]) -> Rows:
    if isinstance(rows, Chunk):
        return replace(rows, order=jnp.flatnonzero(chosen(jnp.arange(rows.count)), size=size))
    if rows.in_memory and resident.fits(rows):
        return Subset(rows, np.flatnonzero(chosen(np.arange(local_count(rows)))))
    return _filtered(rows, chosen)


def _filtered(rows: Chunked, chosen: Callable[[Array], Array]) -> StreamRows:
    """Chosen as they are read, so that memory does not grow with their number."""

    def read() -> Iterator[tuple[str, Piece]]:
        done, step = 0, rows.form.chunk_rows()
        for where, piece in rows.pieces():
            count = piece.X.shape[0]
            for start in range(0, count, step):
                part = np.arange(start, min(start + step, count))
                yield where, packing.rows_of(piece, part[chosen(done + part)])
            done += count

    filtered = StreamRows(read, rows.blank(), rows.form, rows.workers)
    filtered.collective = rows.collective
    return filtered


@contextlib.contextmanager
def _in_validation() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise type(error)(f"in validation, {error}") from None
