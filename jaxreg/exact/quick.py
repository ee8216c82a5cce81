"""An easy fit to a few rows, as one program.

For small data, stepping through a solver from Python takes longer than its arithmetic. This is
the same solver without its fallbacks, which would be slow to compile. Where one is needed, it
says so, and the ordinary route takes over.
"""

import functools

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, compiled
from jaxreg.exact import frames, iterative, least_squares, normal, polish, separation
from jaxreg.exact.frames import Frame
from jaxreg.exact.solution import Solution
from jaxreg.model.losses import CUSTOM, SQUARED_ERROR
from jaxreg.model.status import Status
from jaxreg.rows.chunk import Chunk
from jaxreg.rows.fold import Rows
from jaxreg.rows.host import HostRows
from jaxreg.rows.moments import Spec, measure
from jaxreg.rows.penalty import Penalty

MOST_PARAMETERS = 64
MOST_PRODUCTS = 2**24  # in one Hessian


def attempt(rows: Rows, spec: Spec, penalty: Penalty) -> Solution | None:
    """None if the problem is not small, or proves not to be easy."""
    if not isinstance(rows, HostRows) or not rows.is_small or rows.is_sparse:
        return None
    if spec.loss.name == CUSTOM:
        return None
    size = spec.coupled_parameters
    if size > min(MOST_PARAMETERS, len(rows)) or len(rows) * size**2 > MOST_PRODUCTS:
        return None
    if spec.layout.degree > 1 and spec.loss is SQUARED_ERROR and not penalty.alpha.all():
        return None  # these nearly always need refining
    found = _solve(rows.as_chunk(), spec, penalty)
    return None if found.status.any() else found


@functools.partial(compiled, static_argnames="spec")
def _solve(rows: Chunk, spec: Spec, penalty: Penalty) -> Solution:
    moments, easy = measure(rows, spec), np.True_
    if spec.loss is not SQUARED_ERROR:
        frame = Frame(hasty=True)
        if not spec.has_l1:
            theta, condition, easy = frames.probe(moments, spec, penalty)
            frame = frame._replace(
                knows_rank=penalty.alpha.min() == 0, condition=condition, least_squares=theta
            )
        found = iterative.solve(rows, moments, spec, penalty, None, frame)
        easy &= ~separation.is_hopeless(moments, spec)
    elif spec.has_l1:
        found = least_squares.by_coordinates(moments, penalty)
    else:
        theta, condition, error = normal.estimate(moments, penalty.ridge(moments.unit))
        found = least_squares.finish(moments, theta, least_squares.full_rank(moments, penalty))
        easy = (error <= normal.wanted_error(theta)).all()
        if len(theta) == 1 and theta.dtype == np.float64:
            easy &= ~polish.is_worthwhile(moments, found.theta[0], condition[0])
    status: Array = jnp.where(
        easy & moments.valid & jnp.isfinite(found.theta).all(), found.status, Status.NOT_CONVERGED
    )
    return found._replace(status=status, escape=None)
