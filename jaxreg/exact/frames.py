"""The coordinates that an iterative solver searches in: the terms, or a sounder basis."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg import loop
from jaxreg.arrays import Array, epsilon, pick, tracing
from jaxreg.exact import newton, normal, qr, wide
from jaxreg.rows.fold import Rows
from jaxreg.rows.host import HostRows
from jaxreg.rows.moments import Moments, Spec, measure
from jaxreg.rows.penalty import Penalty


class Frame(NamedTuple):
    """The coordinates to search in, and what choosing them showed."""

    basis: Callable[[Penalty], qr.Basis | None] = lambda _: None  # None: the terms themselves
    knows_rank: Array = np.False_
    condition: Array = np.inf
    least_squares: Array = None  # (p, k): that fit at the weakest penalty, if it is known
    hasty: bool = False  # whether to give up on anything but an ordinary fit
    patience: int = 0  # if not 0, only this many steps of L-BFGS are tried


def for_wide(rows: Rows, moments: Moments, spec: Spec) -> Frame:
    found = wide.spectrum(wide.gather(rows, moments), moments)
    curvature = moments.curvature(spec.loss)
    return Frame(lambda at: wide.basis(found, moments, at.alpha / curvature), np.True_)


def probe(moments: Moments, spec: Spec, penalty: Penalty) -> tuple[Array, Array, Array]:
    """Least squares at the weakest penalty, its condition, and whether Newton can bear that."""
    weakest = penalty._replace(alpha=penalty.alpha.min(keepdims=True))
    ridge = weakest.ridge(moments.unit) * (2 / moments.curvature(spec.loss))
    theta, condition, error = pick(normal.estimate(moments, ridge), 0)
    return theta, condition, (condition < epsilon(theta) ** -0.4) & (error < normal.SLOWEST_RATE)


def from_pilot(rows: Rows, spec: Spec, penalty: Penalty) -> tuple[Moments, Frame] | None:
    """Spares the Gram matrix of all the rows, where that of a few shows the columns independent."""
    size = spec.coupled_parameters
    if spec.loss.margin is None or spec.layout.degree > 1 or size > newton.ALWAYS_SUITS:
        return None
    if not isinstance(rows, HostRows) or (few := rows.pilot(size)) is None:
        return None
    sample = measure(few, spec)
    _, condition, _ = probe(sample, spec, penalty)
    if not (condition < 1e4 and sample.valid and sample.free[:-1].all()):
        return None
    moments = measure(rows, spec, "none")
    stretch = moments.features.outer.scale / sample.features.outer.scale
    if moments.valid and not (abs(np.log(stretch)) < 1).all():  # outliers that the few lack
        return None
    return moments, Frame(knows_rank=penalty.alpha.min() == 0, condition=condition)


def for_tall(
    rows: Rows, moments: Moments, spec: Spec, penalty: Penalty, narrow: bool
) -> Frame | None:
    """None if the Gram matrix was `narrow`, and that proved too coarse."""
    curvature = moments.curvature(spec.loss)
    theta, condition, sound = probe(moments, spec, penalty)
    doubtful = ~sound & moments.valid
    if narrow and doubtful:
        return None
    # Under a transformation both sides of a branch need the same shapes.
    root = loop.branch(doubtful, lambda _: qr.factor(rows, moments).root, moments.gram)

    def basis(at: Penalty) -> qr.Basis | None:
        ridge = at.ridge(moments.unit) / curvature
        plain: Any = qr.basis_of_gram(moments, ridge) if tracing() else None
        return loop.branch(doubtful, lambda _: qr.basis(root, moments, ridge), plain)

    return Frame(basis, doubtful | (penalty.alpha.min() == 0), condition, theta)
