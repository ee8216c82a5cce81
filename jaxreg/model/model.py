"""The result of a fit."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np

from jaxreg.arrays import Array, is_concrete, is_tracer, pick, static
from jaxreg.model.display import Table, Tabular
from jaxreg.model.features import Features
from jaxreg.model.losses import CUSTOM
from jaxreg.model.schema import Schema
from jaxreg.model.status import Status

MOST_OUTPUTS_SHOWN = 8


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Model(Tabular):
    """A fitted model, and a pytree. A stacked one has leading axes, and `models[i]` picks one.

    Attributes:
        coef: in the user's units and raw monomials; `(n,)`, or `(n, k)` for k targets or classes.
        intercept: `()` or `(k,)`.
        feature_names: one per row of `coef`.
        classes: the sorted labels, or `None`.
        status: compares with `Status`.
        rank: of the centred features, where the method finds it; else −1.
        alpha: the strength of the penalty that it was fitted with.

    >>> jaxreg.fit([0, 1, 2], [1, 2, 5.5], degree=2)
    Model: squared_error, alpha 0, rank 2, OK
    term        coef
    intercept      1
    x0         -0.25
    x0^2        1.25
    """

    coef: Array
    intercept: Array
    status: Array
    rank: Array
    alpha: Array
    # Predictions come from this centred form, because raw monomials cancel.
    theta: Array
    features: Features
    # What was subtracted from the numbers before they were narrowed to float32, if they were:
    # two rows, whose sum has twice the precision.
    origin: Array | None
    schema: Schema = static()

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.schema.feature_names

    @property
    def classes(self) -> np.ndarray | None:
        return None if self.schema.labels is None else self.schema.labels.array

    def __len__(self) -> int:
        if not np.ndim(self.status):
            raise TypeError("this is one model; only a stack from path or vmap has items")
        return len(self.status)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Self:
        if isinstance(index, int) and not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} models")
        # Positions are looked up first, so that no index can reach past the leading axes.
        positions: Array = np.indices(np.shape(self.status))
        if is_tracer(index):
            return pick(self, index)
        return pick(self, tuple(axis[index] for axis in positions) if len(self) else index)

    def _table(self) -> Table:
        title = f"Model: {self.schema.loss if isinstance(self.schema.loss, str) else CUSTOM}"
        if not (is_concrete(self.coef) and is_concrete(self.status)):
            return Table(f"{title}, coef {self.coef}")
        status, alpha, rank = (np.ravel(v) for v in (self.status, self.alpha, self.rank))
        if np.ndim(self.status):
            used = np.count_nonzero(np.reshape(self.coef, (len(status), -1)), axis=1)
            columns = {"model": range(len(status)), "alpha": alpha, "nonzero coef": used}
            columns["status"] = [Status(code).name for code in status]
            return Table(f"{title}, a stack of shape {np.shape(self.status)}", [*columns.items()])
        known_rank = f"rank {rank[0]}, " if rank[0] >= 0 else ""
        values = np.concatenate([np.asarray(self.intercept)[None], self.coef])
        columns = zip(self._headings(), values.reshape(len(values), -1).T, strict=False)
        return Table(
            f"{title}, alpha {alpha[0]:g}, {known_rank}{Status(status[0]).name}",
            [("term", ("intercept", *self.feature_names)), *columns],
        )

    def _headings(self) -> list[str]:
        schema = self.schema
        if not schema.target_shape:
            return ["coef"]
        by_class = schema.labels is not None and schema.resolved_loss().coupled
        names = np.asarray(self.classes) if by_class else [f"y{j}" for j in range(schema.outputs)]
        headings = [str(name) for name in names[:MOST_OUTPUTS_SHOWN]]
        if schema.outputs > MOST_OUTPUTS_SHOWN:
            headings[-1] += f" (+{schema.outputs - MOST_OUTPUTS_SHOWN} more)"
        return headings
