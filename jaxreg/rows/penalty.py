"""alpha·(l1_ratio·‖θ‖₁ + (1 − l1_ratio)·‖θ‖²/2), as a strength for each standardised term."""

from typing import NamedTuple

from jaxreg.arrays import Array


class Penalty(NamedTuple):
    alpha: Array  # a number, or one for each point of a path
    l1_ratio: Array

    def ridge(self, unit: Array) -> Array:
        """The penalty is Σ ridge·θ²/2 + Σ lasso·|θ|."""
        return (self.alpha * (1 - self.l1_ratio))[..., None] * unit**2

    def lasso(self, unit: Array) -> Array:
        return (self.alpha * self.l1_ratio)[..., None] * unit
