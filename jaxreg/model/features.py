"""The map from a row of data to the terms that a solver sees, and from its answer back.

Solvers hold their parameters as one matrix `theta` of shape `(terms + 1, k)`. Its rows are the
monomials, then the indicators, and last the intercept.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import numpy as np

from jaxreg.arrays import Array, namespace, static
from jaxreg.model import polynomial


class Scaling(NamedTuple):
    """z = (x − shift) / scale, for each column."""

    shift: Array
    scale: Array

    @classmethod
    def identity(cls, n: int, dtype: np.dtype) -> Self:
        return cls(np.zeros(n, dtype), np.ones(n, dtype))

    def __call__(self, X: Array) -> Array:
        return (X - self.shift) * (1 / self.scale)

    @property
    def is_near_zero(self) -> bool:
        """Whether a product with x, and then with the shift, would lose at most one digit."""
        return bool((abs(self.shift) <= 8 * self.scale).all())


class Layout(NamedTuple):
    """Which terms there are."""

    numbers: int
    degree: int = 1
    indicators: int = 0

    @property
    def monomials(self) -> int:
        return polynomial.count(self.numbers, self.degree)

    @property
    def terms(self) -> int:
        return self.monomials + self.indicators


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Features:
    """Scale the numbers (`inner`), expand them, add indicators, and scale again (`outer`)."""

    inner: Scaling | None  # None at degree 1, where one scaling is enough
    outer: Scaling
    layout: Layout = static()

    @classmethod
    def identity(cls, layout: Layout, dtype: np.dtype) -> Self:
        """Raw monomials, in the user's units."""
        inner = Scaling.identity(layout.numbers, dtype) if layout.degree > 1 else None
        return cls(inner, Scaling.identity(layout.terms, dtype), layout)

    def monomials(self, X: Array) -> Array:
        return X if self.inner is None else polynomial.expand(self.inner(X), self.layout.degree)

    def moved(self, distance: Array) -> Self:
        """The same features, for numbers that arrive `distance` greater."""
        if self.inner is not None:
            return replace(self, inner=self.inner._replace(shift=self.inner.shift + distance))
        distance = namespace(distance).pad(distance, (0, self.layout.indicators))
        return replace(self, outer=self.outer._replace(shift=self.outer.shift + distance))

    def magnifying(self) -> Self:
        """Features whose `convert` cancels nothing, and so bounds the rounding of this one's."""
        inner, outer = (s and Scaling(-abs(s.shift), s.scale) for s in (self.inner, self.outer))
        return replace(self, inner=inner, outer=outer)

    def recentre(self, theta: Array, to: Features) -> Array:
        """`convert`, for features that differ only in their outer shift."""
        moved = _weigh((to.outer.shift - self.outer.shift) / self.outer.scale, theta[..., :-1, :])
        return namespace(theta, moved).concatenate(
            [theta[..., :-1, :], theta[..., -1:, :] + moved], axis=-2
        )

    def convert(self, theta: Array, to: Features | None = None) -> Array:
        """The parameters that give the same outputs on the features `to`, or on raw ones."""
        to = to or Features.identity(self.layout, theta.dtype)
        xp = namespace(theta, *jax.tree.leaves((self, to)))
        coef = theta[..., :-1, :] / self.outer.scale[:, None]
        if self.inner is None or to.inner is None:
            constant = theta[..., -1:, :] + _weigh(to.outer.shift - self.outer.shift, coef)
        else:
            constant = theta[..., -1:, :] - _weigh(self.outer.shift, coef)
            split = self.layout.monomials
            moved = polynomial.substitute(
                xp.concatenate([constant, coef[..., :split, :]], axis=-2),
                self.layout.degree,
                offset=(to.inner.shift - self.inner.shift) / self.inner.scale,
                stretch=to.inner.scale / self.inner.scale,
            )
            coef = xp.concatenate([moved[..., 1:, :], coef[..., split:, :]], axis=-2)
            constant = moved[..., :1, :] + _weigh(to.outer.shift, coef)
        return xp.concatenate([coef * to.outer.scale[:, None], constant], axis=-2)


def _weigh(row: Array, coef: Array) -> Array:
    return (row[:, None] * coef).sum(axis=-2, keepdims=True)
