"""What the processes of a `jax.distributed` job tell each other."""

import contextlib
import pickle
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np


class _Failure(NamedTuple):
    message: str


class ElsewhereError(ValueError):
    """Another process could not go on."""


def share[T](value: T) -> list[T]:
    """Every process's value. Raises if one of them failed instead of sharing."""
    values = _exchange(value)
    for process, other in enumerate(values):
        if isinstance(other, _Failure):
            raise ElsewhereError(f"on process {process}: {other.message}")
    return values


def count_before(count: int) -> int:
    """The sum of the counts of the processes before this one."""
    return sum(share(count)[: jax.process_index()])


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Within this, an error on one process reaches the rest at their next `share`."""
    try:
        yield
    except ElsewhereError:
        raise
    except Exception as error:
        _exchange(_Failure(f"{type(error).__name__}: {error}"))
        raise
    share(None)


def _exchange[T](value: T) -> list[T]:
    from jax.experimental.multihost_utils import process_allgather

    message = np.frombuffer(pickle.dumps(value), np.uint8)
    longest = int(process_allgather(np.int32(len(message))).max())
    size = max(1024, 1 << (longest - 1).bit_length())  # each new size compiles
    messages = process_allgather(np.pad(message, (0, size - len(message))))
    return [pickle.loads(row.tobytes()) for row in messages]
