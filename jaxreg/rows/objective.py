"""The mean loss over the rows, and its derivatives in the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, column_sums, dot, epsilon
from jaxreg.model.features import Features
from jaxreg.model.losses import Loss
from jaxreg.rows.chunk import Block
from jaxreg.rows.design import Design, Gram, design
from jaxreg.rows.fold import Rows
from jaxreg.rows.host import HostRows
from jaxreg.rows.moments import Products


class Objective(NamedTuple):
    """Σ wᵢ·loss(zᵢ·θ, yᵢ) / Σw, where z is a row of the design."""

    loss: Loss
    features: Features
    weight: Array  # Σw
    basis: Array | None = None  # if given, z is the row in this basis
    target: Array | None = None  # if given, only this column of y is fitted
    # If given, only these terms are fitted, and the rest add the output of `fixed`.
    terms: Array | None = None
    fixed: Array | None = None
    blur: Array | None = None  # if positive, curvature is averaged over outputs this far away

    def view(self, block: Block, theta: Array) -> tuple[Design, Array, Array]:
        """The block's design, outputs and targets."""
        Z, offset = design(block, self.features, self.basis), 0
        if self.terms is not None:
            offset, Z = Z.times(self.fixed), Z.chosen(self.terms)
        return Z, jnp.where(block.live[:, None], Z.times(theta) + offset, 0), self.targets(block)

    def targets(self, block: Block) -> Array:
        return block.y if self.target is None else jnp.take(block.y, self.target[None], axis=1)


class Derivatives(NamedTuple):
    value: Array
    gradient: Array  # (p, k)
    slope_squared: Array  # the mean square of the rows' own derivatives
    hessian: Array  # (p·k, p·k): a `Gram` as it is summed, or None if it was not asked for


def mean_loss(block: Block, objective: Objective, theta: Array) -> Array:
    _, output, y = objective.view(block, theta)
    return block.total(objective.loss.per_row(output, y)) / objective.weight


def mean_losses(block: Block, objective: Objective, thetas: Array) -> Array:
    return jax.vmap(mean_loss, (None, None, 0))(block, objective, thetas)


def derivatives(
    block: Block, objective: Objective, theta: Array, *, hessian: Products = "none"
) -> Derivatives:
    Z, output, y = objective.view(block, theta)
    loss, block = objective.loss, block._replace(weight=block.weight / objective.weight)
    slope = loss.slope(output, y)
    value, slope_squared = column_sums(
        *map(block.weigh, (loss.per_row(output, y), (slope**2).sum(axis=1)))
    )
    return Derivatives(
        value=value,
        gradient=Z.transposed_times(block.weigh(slope)),
        slope_squared=slope_squared,
        hessian=None if hessian == "none" else _hessian(block, Z, objective, output, y, hessian),
    )


def total_derivatives(
    rows: Rows, objective: Objective, theta: Array, hessian: Products = "none"
) -> Derivatives:
    """`derivatives`, summed over the rows."""
    (_, k), terms = theta.shape, objective.terms
    is_plain = objective.basis is None and objective.blur is None and (k == 1 or hessian == "none")
    if not (is_plain and isinstance(rows, HostRows) and (matrix := rows.matrix)):
        return rows.sum(derivatives, objective, theta, hessian=hessian)
    scaling, chosen = objective.features.outer, slice(None)
    if terms is not None:
        chosen, few, theta = np.r_[terms, -1], theta, np.array(objective.fixed)
        theta[chosen] += few
    by_row = rows.with_columns(matrix.times(scaling, theta)).map(_at_outputs, objective)
    gradient = matrix.transposed_times(scaling, by_row[:, 2 : 2 + k])[chosen]
    gram = None if hessian == "none" else Gram([matrix.gram(scaling, by_row[:, -1], terms)])
    return Derivatives(by_row[:, 0].sum(), gradient, by_row[:, 1].sum(), gram)


def _at_outputs(block: Block, objective: Objective) -> Array:
    """Each row's share of the loss, its squared slope, its slopes and its bend. X is the output."""
    loss, y = objective.loss, objective.targets(block)
    output = jnp.where(block.live[:, None], block.X, 0)
    slope = loss.slope(output, y)
    parts = [loss.per_row(output, y), (slope**2).sum(axis=1), slope]
    parts += [loss.bend(output, y)] if output.shape[1] == 1 else []
    return block.weigh(jnp.column_stack(parts)) / objective.weight


def _hessian(
    block: Block, Z: Design, objective: Objective, output: Array, y: Array, dtype: Products
) -> Gram:
    loss, blur, k = objective.loss, objective.blur, output.shape[1]
    if k == 1:
        bend = loss.bend(output, y)
        if blur is not None:
            secant = (loss.slope(output + blur, y) - loss.slope(output - blur, y)) / (2 * blur)
            usable = (blur > epsilon(output) ** 0.6 * abs(output)) & jnp.isfinite(secant)
            bend = jnp.where(usable, secant, bend)
        return Z.gram(block.weigh(bend[:, 0]), narrow=dtype == "narrow")
    # Σ z·zᵀ ⊗ C, where C is each row's k × k curvature. Both factors are symmetric.
    curvature = jax.vmap(jax.jacfwd(lambda o, y: loss.slope(o[None], y[None])[0]))(output, y)
    first, second = jnp.triu_indices(k)
    pairs, z = block.weigh(curvature[:, first, second]), Z.matrix()
    if dtype == "narrow":
        pairs, z = pairs.astype(jnp.float32), z.astype(jnp.float32)
    p = z.shape[1]
    products = dot((pairs.T[:, None, :] * z.T).reshape(-1, len(z)), z).reshape(-1, p, p)
    position = jnp.zeros((k, k), int).at[first, second].set(jnp.arange(len(first)))
    hessian = products[jnp.maximum(position, position.T)].transpose(2, 0, 3, 1)
    return Gram([hessian.reshape(p * k, p * k).astype(output.dtype)])
