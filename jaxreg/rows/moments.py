"""The first pass: means, deviations and the Gram matrix, which fix the features.

Sums are taken about a guess at each column's centre and spread, so that no offset or unit can
make them cancel or overflow. Sums about the same guess simply add.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, column_sums, epsilon, namespace
from jaxreg.model import polynomial
from jaxreg.model.features import Features, Layout, Scaling
from jaxreg.model.losses import Loss
from jaxreg.rows.chunk import Block
from jaxreg.rows.design import Dense, Gram, design, terms
from jaxreg.rows.fold import Rows
from jaxreg.rows.host import HostRows
from jaxreg.rows.matrix import Matrix

type Products = Literal["none", "narrow", "full"]  # whether to form ZᵀZ, and in which dtype

MOST_MEDIANS = 512


class Spec(NamedTuple):
    """What a job asks for, apart from numbers. It is a static argument."""

    loss: Loss
    layout: Layout
    standardize: bool = True
    intercept: bool = True
    has_l1: bool = False
    storage_epsilon: float = 2.0**-52  # how finely the user's X was rounded
    outputs: int = 1
    tolerance: float = 1e-10  # of an iterative solver, in outputs

    @property
    def coupled_parameters(self) -> int:
        """The side of one Hessian."""
        return (self.layout.terms + 1) * (self.outputs if self.loss.coupled else 1)


class Guess(NamedTuple):
    features: Features
    target: Scaling


class Sums(NamedTuple):
    weight: Array
    rows: Array  # of positive weight
    faults: Array  # weights or targets that are not allowed
    powers: tuple[Array, Array] | None  # Σ w·z and Σ w·z², unless `gram` has them exactly
    target_powers: tuple[Array, Array]
    gram: Gram | None


class Moments(NamedTuple):
    """Of the design Z on `features`, whose columns have mean 0 and deviation 1."""

    features: Features
    typical: Array  # a value near the middle of each term, which outliers do not move
    weight: Array
    rows: Array
    valid: Array
    free: Array  # (p,): False for a constant column, and for an intercept fixed at 0
    unit: Array  # (p,): the penalty is on unit·θ; 0 for the intercept
    noise: Array  # (p,): each column's own rounding
    target: Scaling  # the mean and the deviation
    offset: Array  # (k,): the mean target, or 0 without an intercept
    error: Array  # of the entries of `gram`
    gram: Array  # (p, p): ZᵀWZ / Σw; None if no products were asked for
    cross: Array  # (p, k): ZᵀW(y − offset) / Σw; None likewise

    def central_features(self) -> Features:
        return replace(self.features, outer=self.features.outer._replace(shift=self.typical))

    def curvature(self, loss: Loss) -> Array:
        """The second derivative of the loss for a model that predicts the mean."""
        variance = loss.variance(self.target.shift).mean()
        return namespace(variance).where(variance > 0, variance, 1)


def measure(rows: Rows, spec: Spec, products: Products = "full") -> Moments:
    """One pass over the rows, and one more to standardise before a polynomial expansion."""
    guess = make_guess(rows, spec)
    if isinstance(rows, HostRows) and rows.matrix is not None:
        total = _sums_of_matrix(rows, rows.matrix, guess, spec.loss, products)
    else:
        total = rows.sum(sums, guess, loss=spec.loss, products=products)
    return conclude(total, guess, spec, products)


def make_guess(rows: Rows, spec: Spec) -> Guess:
    sample, layout = rows.sample(), spec.layout
    features = Features.identity(layout, rows.dtype)
    if layout.degree > 1 and spec.standardize:
        linear = spec._replace(layout=layout._replace(degree=1))
        shift, scale = measure(rows, linear, "none").features.outer
        features = replace(
            features, inner=Scaling(shift[: layout.numbers], scale[: layout.numbers])
        )
    outer = _guess_scaling(terms(sample, features), sample, spec.intercept)
    return Guess(replace(features, outer=outer), _guess_scaling(sample.y, sample, True))


def _guess_scaling(values: Array, sample: Block, centre: bool) -> Scaling:
    """The weighted median or mean of the sample. A constant column comes to exactly 0."""
    xp = namespace(values, sample.weight)
    values = xp.where(sample.live[:, None], values, values[0])
    if not centre:
        shift = xp.zeros_like(values[0])
    elif xp is np and values.shape[1] <= MOST_MEDIANS:
        order, columns = values.argsort(axis=0), np.arange(values.shape[1])
        below = sample.weight[order].cumsum(axis=0)
        shift = values[order[(2 * below >= below[-1]).argmax(axis=0), columns], columns]
    else:  # sorting would cost more than a small traced fit, or a very wide one
        share = sample.weight[:, None] / sample.weight.sum()
        shift = values[0] + (share * (values - values[0])).sum(axis=0)
    reach = abs(values - shift).max(axis=0)
    return Scaling(shift, xp.where(reach > 0, reach, xp.where(shift == 0, 1, abs(shift))))


def sums(block: Block, guess: Guess, *, loss: Loss, products: Products) -> Sums:
    Z, weight = design(block, guess.features), block.weight
    y = jnp.where(block.live[:, None], guess.target(block.y), 0)
    refused = block.live & ~loss.accepts(block.y).all(axis=1)
    total, rows, faults, *target_powers = column_sums(
        weight, block.live, refused | (weight < 0), weight[:, None] * y, weight[:, None] * y**2
    )
    return Sums(
        weight=total,
        rows=rows.astype(int),
        faults=faults,
        powers=None if products == "full" and isinstance(Z, Dense) else Z.powers(weight),
        target_powers=tuple(target_powers),
        gram=None if products == "none" else Z.gram(weight, y, narrow=products == "narrow"),
    )


def _sums_of_matrix(
    rows: HostRows, matrix: Matrix, guess: Guess, loss: Loss, products: Products
) -> Sums:
    targets, scaling = rows.with_columns(), guess.features.outer
    no_terms = guess._replace(features=Features.identity(Layout(0), rows.dtype))
    total = targets.sum(sums, no_terms, loss=loss, products="none")
    total = total._replace(powers=matrix.powers(scaling))
    if products == "none":
        return total
    y = guess.target(targets.as_block().y) * matrix.weight[:, None]
    parts = matrix.gram(scaling, matrix.weight), matrix.transposed_times(scaling, y)
    return total._replace(gram=Gram([np.hstack(parts)]))


def conclude(total: Sums, guess: Guess, spec: Spec, products: Products = "full") -> Moments:
    """Move the sums from the guess to the true means and deviations."""
    xp = namespace(total.weight)
    eps, size = epsilon(total.weight), spec.layout.terms + 1
    matrix: Array = None if total.gram is None else total.gram.matrix() / total.weight
    if total.powers is None:
        powers = (matrix[-1, : size - 1], xp.diagonal(matrix)[: size - 1])
    else:
        powers = (total.powers[0] / total.weight, total.powers[1] / total.weight)
    target_powers = (total.target_powers[0] / total.weight, total.target_powers[1] / total.weight)
    shift, deviation = _spread(powers, guess.features.outer, spec.intercept)
    target = Scaling(*_spread(target_powers, guess.target, True))
    offset = target.shift if spec.intercept else xp.zeros_like(target.shift)

    magnitude = _magnitude(guess.features, shift, deviation, spec)
    varies = deviation > eps * magnitude
    scale = xp.where(varies, deviation, 1)
    stretch = _append(xp.where(varies, guess.features.outer.scale / scale, 0), 1)
    # How much cancelled because the guess was off: 1 if it was perfect.
    loss_factor = xp.max(_append(powers[1], 1) * stretch**2)
    rounding = min(max(spec.storage_epsilon, 2.0**-52), 2.0**-23) * magnitude / scale
    noise = 2 * _append(xp.where(varies, rounding, 0), 0) + 32 * eps * xp.sqrt(size * loss_factor)
    largest = float(np.finfo(scale.dtype).max) ** 0.4  # its square must stay finite
    unit = xp.ones_like(scale) if spec.standardize else xp.clip(1 / scale, 1 / largest, largest)

    gram = cross = None
    if matrix is not None:
        moved = _append((shift - guess.features.outer.shift) / guess.features.outer.scale, 0)
        moved_y = (offset - guess.target.shift) / guess.target.scale
        matrix -= moved[:, None] * matrix[-1]
        matrix -= matrix[:, size - 1 : size] * xp.concatenate([moved, moved_y])
        matrix *= stretch[:, None]
        gram, cross = matrix[:, :size] * stretch, matrix[:, size:] * guess.target.scale
    finite = xp.isfinite(xp.concatenate([shift, deviation, *target, total.weight[None]])).all()
    return Moments(
        features=replace(guess.features, outer=Scaling(shift, scale)),
        typical=guess.features.outer.shift,
        weight=total.weight,
        rows=total.rows,
        valid=finite & (total.faults == 0) & (total.weight > 0),
        free=_append(varies, spec.intercept),
        unit=_append(unit, 0),
        noise=xp.minimum(noise, 0.01),
        target=target,
        offset=offset,
        error=loss_factor * (2.0**-23 if products == "narrow" else eps),
        gram=gram,
        cross=cross,
    )


def _spread(powers: tuple[Array, Array], about: Scaling, centre: bool) -> tuple[Array, Array]:
    xp = namespace(powers[0])
    mean = powers[0] if centre else xp.zeros_like(powers[0])
    deviation = xp.sqrt(xp.maximum(powers[1] - mean**2, 0))
    return about.shift + mean * about.scale, deviation * about.scale


def _magnitude(features: Features, shift: Array, deviation: Array, spec: Spec) -> Array:
    """The size that each term's rounding is relative to. A monomial inherits its factors'."""
    xp, layout = namespace(shift), spec.layout
    if features.inner is None or not spec.standardize:
        return xp.hypot(shift, deviation) * (1 if layout.degree == 1 else 2 * layout.degree)
    inherited = _append(1 + abs(features.inner.shift) / features.inner.scale, 0)
    inherited = inherited[polynomial.factors(layout.numbers, layout.degree)].sum(axis=0)
    typical = xp.maximum(xp.hypot(shift, deviation), 1)
    return typical * xp.pad(inherited, (0, layout.indicators))


def _append(values: Array, last: float) -> Array:
    xp = namespace(values)
    return xp.concatenate([values, xp.full(1, last, values.dtype)])
