"""What a model knows about its data besides numbers: column names, levels and labels."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.model import polynomial
from jaxreg.model.features import Layout
from jaxreg.model.losses import Loss, LossLike, resolve


class Labels(NamedTuple):
    """Sorted class labels. The dtype is kept since JAX compares by `==`, and 1 == True."""

    values: tuple[Any, ...]
    dtype: str

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        return cls(tuple(labels.tolist()), labels.dtype.str)

    @property
    def array(self) -> np.ndarray:
        return np.array(self.values, self.dtype)


class Category(NamedTuple):
    """A table column that becomes indicators."""

    name: str
    levels: tuple[Any, ...]
    has_reference: bool  # whether the first level has no indicator

    @property
    def indicated(self) -> tuple[Any, ...]:
        return self.levels[self.has_reference :]


@dataclass(frozen=True)
class Schema:
    """The static part of a model."""

    numbers: int  # how many numeric columns there are
    names: tuple[str, ...] | None = None  # theirs, if they came from a table
    categories: tuple[Category, ...] = ()
    degree: int = 1
    intercept: bool = True
    loss: LossLike | None = "squared_error"  # None once a custom loss is saved and loaded
    target_shape: tuple[int, ...] = ()  # of one row's output
    labels: Labels | None = None

    @functools.cached_property
    def layout(self) -> Layout:
        indicators = sum(len(category.indicated) for category in self.categories)
        return Layout(self.numbers, self.degree, indicators)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(f"x{j}" for j in range(self.numbers)) if self.names is None else self.names

    @functools.cached_property
    def feature_names(self) -> tuple[str, ...]:
        indicators = (f"{c.name}[{level}]" for c in self.categories for level in c.indicated)
        return (*polynomial.names(self.variables, self.degree), *indicators)

    @property
    def outputs(self) -> int:
        return self.target_shape[0] if self.target_shape else 1

    def resolved_loss(self) -> Loss:
        if self.loss is None:
            raise ValueError(
                "this model was fitted with a custom loss, which is not saved; it can predict, "
                "but for anything else fit again with loss=your_function and init=model"
            )
        return resolve(self.loss, self.target_shape)
