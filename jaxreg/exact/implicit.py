"""The derivative of a fit, by the implicit function theorem.

The minimiser keeps the objective's gradient F at 0. So when the data move, θ moves by −H⁻¹·Ḟ,
however the solver found it. Where the data leave directions undetermined, the condition that θ
has least norm gives the motion along them.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.scipy.sparse.linalg import cg

from jaxreg import loop
from jaxreg.arrays import Array, Tree, dot, epsilon, platform
from jaxreg.exact import qr, solve, wide
from jaxreg.exact.solution import Solution
from jaxreg.model.features import Features
from jaxreg.model.losses import CUSTOM
from jaxreg.model.status import Status
from jaxreg.rows.chunk import Block, Chunk
from jaxreg.rows.design import Design, design, terms
from jaxreg.rows.moments import Moments, Spec, measure
from jaxreg.rows.penalty import Penalty

MOST_STEPS = 2000
CACHED_ENTRIES = 2**17


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def solution(rows: Chunk, spec: Spec, penalty: Penalty, start: solve.Start | None) -> Solution:
    """`solve.solve`, differentiable in the rows and the penalty."""

    def plain(rows: Chunk, penalty: Penalty, start: solve.Start | None) -> Solution:
        return solve.solve(rows, spec, penalty, start)._replace(escape=None)

    lanes = CACHED_ENTRIES // (rows.capacity * (spec.layout.terms + 1))
    if lanes < 4 or spec.loss.name == CUSTOM or rows.devices > 1 or platform() != "cpu":
        return plain(rows, penalty, start)

    def over_lanes(size: int, batched: list[Tree], *args: Tree) -> tuple[Solution, Solution]:
        """Many small fits go a cacheful at a time, unless they share their rows."""
        if any(jax.tree.leaves(batched[0])):
            return loop.over_slices(plain, lanes, size, batched, *args)
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
        found = jax.vmap(plain, axes, Solution(None, 0, 0, 0))(*args)  # pyright: ignore[reportArgumentType]
        return found, Solution(jax.tree.map(lambda _: False, found.features), True, True, True)

    call = jax.custom_batching.custom_vmap(plain)
    call.def_vmap(over_lanes)
    return call(rows, penalty, start)


@functools.partial(solution.defjvp, symbolic_zeros=True)
def _differentiate(spec: Spec, primals: Tree, tangents: Tree) -> tuple[Solution, Solution]:
    rows, penalty, start = primals
    found = solution(rows, spec, penalty, start)
    fixed_rows, fixed_penalty, features = jax.lax.stop_gradient((rows, penalty, found.features))
    moments = measure(fixed_rows, spec, solve.products(rows, spec, fixed_penalty))
    bases = _bases(fixed_rows, moments, spec)
    weight_tangent = tangents[0].piece.weight
    weights_move = weight_tangent is not None and not isinstance(weight_tangent, SymbolicZero)
    along = functools.partial(_along, (rows, penalty), tangents[:2])

    def view(rows: Chunk) -> tuple[Block, Features]:
        return _view(rows, features, spec, weights_move)

    def motion(index: Array) -> Array:
        def at(penalty: Penalty) -> Penalty:
            return penalty._replace(alpha=penalty.alpha[index])

        def change(function: Callable[..., Array]) -> Array:
            return along(
                lambda rows, penalty: function(_Local(*view(rows), spec, moments), at(penalty))
            )

        local = _Local(*view(rows), spec, moments)
        return _motion(local, at(penalty), found.theta[index], bases(at(fixed_penalty)), change)

    theta = jax.vmap(motion)(jnp.arange(len(penalty.alpha)))
    theta *= jnp.where(found.status == Status.OK, 1, jnp.nan).astype(theta.dtype)[:, None, None]
    nothing = np.zeros(found.status.shape, jax.dtypes.float0)
    return found, Solution(along(lambda rows, _: view(rows)[1]), theta, nothing, nothing)


class _Local:
    """All the rows as one block, and what the objective is made of, as functions of them."""

    def __init__(self, block: Block, features: Features, spec: Spec, moments: Moments) -> None:
        self.block, self.spec, self.moments = block, spec, moments
        self.Z: Design = design(block, features)
        self.unit = moments.unit
        if spec.standardize:  # the features stay as they were, so the penalty follows the data
            mean, square = self.Z.powers(block.weight)
            variance = jnp.append(square - spec.intercept * mean**2, 1)
            self.unit = self.unit * moments.free * jnp.sqrt(jnp.where(moments.free, variance, 1))

    def gradient(self, theta: Array, penalty: Penalty, signs: Array) -> Array:
        slope = self.spec.loss.slope(self._output(theta), self.block.y)
        pull = penalty.ridge(self.unit)[:, None] * theta + penalty.lasso(self.unit)[:, None] * signs
        return self.Z.transposed_times(self.block.weigh(slope)) + pull

    def gram_times(self, values: Array) -> Array:
        return self.Z.transposed_times(self.block.weigh(self._output(values)))

    def _output(self, theta: Array) -> Array:
        return jnp.where(self.block.live[:, None], self.Z.times(theta), 0)


def _motion(
    local: _Local,
    penalty: Penalty,
    theta: Array,
    basis: qr.Basis | None,
    change: Callable[[Callable[[_Local, Penalty], Array]], Array],
) -> Array:
    """`change(f)` is the tangent of `f(local, penalty)` as the data move."""
    spec, moments, signs = local.spec, local.moments, jnp.sign(theta)
    push = change(lambda local, penalty: local.gradient(theta, penalty, signs))
    _, hessian_times = jax.linearize(lambda theta: local.gradient(theta, penalty, signs), theta)
    ridge, curvature = penalty.ridge(moments.unit), moments.curvature(spec.loss)
    smooth = (penalty.lasso(moments.unit) == 0)[:, None]

    if basis is None:
        movable = moments.free[:, None] & (smooth | (theta != 0))
        scale = jax.lax.stop_gradient(movable * jax.lax.rsqrt(1 + ridge / curvature)[:, None])
        outward = inward = functools.partial(jnp.multiply, scale)
    else:
        outward, inward = (functools.partial(dot, b) for b in (basis.columns, basis.columns.T))
        smooth = np.True_

    def system(u: Array) -> Array:
        # Softmax is flat where all classes move together, and any positive curvature will do there.
        level = smooth * u.mean(axis=1, keepdims=True) * spec.loss.has_idle_level
        return inward(hessian_times(outward(u))) + curvature * (level + 4 * epsilon(u) * u)

    motion = -outward(cg(system, inward(push), tol=16 * epsilon(theta), maxiter=MOST_STEPS)[0])

    # A constant column feels only the ridge, and only if that is on raw coefficients.
    strength = penalty.alpha * (1 - penalty.l1_ratio)
    held = ~moments.free & (local.unit > 0) & (ridge > 0) & (penalty.l1_ratio == 0)
    motion -= _inverse(ridge, held)[:, None] * push
    if basis is None:
        return motion

    # With D = unit², the least-norm θ has D·θ = G·λ for some λ; a ridge asks for the same with F.
    multiplier = outward(inward(local.unit[:, None] ** 2 * theta))
    drift = change(lambda local, _: local.unit[:, None] ** 2 * theta - local.gram_times(multiplier))
    drift = _inverse(strength, strength > 0) * push + (strength == 0) * drift
    deficient = basis.kept.sum() < moments.free.sum()
    drift *= _inverse(moments.unit**2, deficient & moments.free & (moments.unit > 0))[:, None]
    return motion - (drift - outward(dot(basis.dual, drift)))


def _view(
    rows: Chunk, features: Features, spec: Spec, weights_move: bool
) -> tuple[Block, Features]:
    """One block with weights that sum to 1, and the features, whose inner centre follows it."""
    X, y, weight, *_ = rows.piece
    live = jnp.ones(len(X), bool) if weight is None else weight[:, 0] > 0
    if weights_move:  # then a row of weight 0 matters too, unless it holds no numbers
        live |= jnp.isfinite(X).all(axis=1) & jnp.isfinite(y).all(axis=1)
    X = jnp.where(live[:, None], X, 0)
    whole = replace(rows, piece=rows.piece._replace(X=X, weight=live[:, None]))
    block = whole.as_one_block().block(0)
    weight = block.weight if weight is None else block.weight * weight[:, 0].astype(rows.dtype)
    block = block._replace(weight=weight / weight.sum())
    if features.inner is None or not (spec.standardize and spec.intercept):
        return block, features
    linear = Features.identity(spec.layout._replace(degree=1), rows.dtype)
    numbers = terms(block, linear)[:, : spec.layout.numbers]
    distance = block.total(numbers - features.inner.shift)
    return block, features.moved(distance)


def _bases(rows: Chunk, moments: Moments, spec: Spec) -> Callable[[Penalty], qr.Basis | None]:
    curvature = moments.curvature(spec.loss)
    if not spec.has_l1 and moments.gram is not None:
        root = qr.factor(rows, moments).root
        return lambda at: qr.basis(root, moments, at.ridge(moments.unit) / curvature)
    if not spec.has_l1 and solve.is_wide(rows, spec):
        found = wide.spectrum(wide.gather(rows, moments), moments)
        return lambda at: wide.basis(found, moments, at.alpha / curvature)
    return lambda _: None


def _along(primals: Tree, tangents: Tree, function: Callable[..., Tree]) -> Tree:
    """The tangent of `function(*primals)`, with no work spent on inputs that stand still."""
    leaves, structure = jax.tree.flatten(primals)
    moving = {
        index: tangent
        for index, tangent in enumerate(structure.flatten_up_to(tuple(tangents)))
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }

    def of_moving(values: dict[int, Array]) -> Tree:
        return function(
            *structure.unflatten([values.get(i, leaf) for i, leaf in enumerate(leaves)])
        )

    return jax.jvp(of_moving, ({index: leaves[index] for index in moving},), (moving,))[1]


def _inverse(values: Array, where: Array) -> Array:
    return where / jnp.where(where, values, 1)
