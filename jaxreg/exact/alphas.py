"""A grid of alphas, from one that leaves the fit alone to one that leaves only the intercept."""

import numpy as np

from jaxreg.model.losses import SQUARED_ERROR
from jaxreg.rows.fold import Rows
from jaxreg.rows.moments import Moments, Spec
from jaxreg.rows.objective import Objective, total_derivatives
from jaxreg.rows.scales import neutral, stiffness

MOST_WIDENINGS = 3


def widened(alphas: np.ndarray, loss: np.ndarray) -> np.ndarray | None:
    """Three more decades at an end of the grid, if the loss is least there and still falling."""
    best = int(loss.argmin())
    if len(alphas) < 2 or best not in (0, len(alphas) - 1):
        return None
    if not loss[best] < (1 - 1e-4) * loss[best - 1 if best else 1]:
        return None
    steps = np.geomspace(1, 1000, 10)[1:]
    return np.sort(np.append(alphas, alphas[best] * (steps if best else 1 / steps)))


def grid(rows: Rows, moments: Moments, spec: Spec, l1_ratio: float) -> np.ndarray:
    squared, penalised = spec.loss is SQUARED_ERROR, moments.free & (moments.unit > 0)
    if not penalised.any():
        return np.ones(1)
    spread = 1 / moments.unit[penalised].astype(float)  # of each column, in the penalty's units
    objective = Objective(spec.loss, moments.features, moments.weight)
    around, tall = neutral(rows, objective, moments), moments.rows > len(spread)
    if spec.has_l1:
        if squared and moments.cross is not None:
            gradient = 2 * moments.cross
        else:
            gradient = total_derivatives(rows, objective, around.theta).gradient
        pull = abs(gradient[penalised]).max() or 1.0
        highest = (abs(gradient[penalised]).max(axis=1) * spread).max() / l1_ratio or 1.0
        depth = 1e-3 if not tall else 1e-6 if squared else 1e-5
        lowest = depth * min(pull * spread.min(), highest)
    else:
        curvature = moments.curvature(spec.loss)
        if spec.loss.curvature is None:
            free = moments.free[:, None].astype(rows.dtype)
            curvature = stiffness(rows, objective, free, moments.rows, around, 1).curvature or 1.0
        highest = 100 * curvature * (spread**2).sum()
        lowest = (1e-7 if squared and tall else 1e-3) * curvature * spread.min() ** 2 / moments.rows
    per_decade = (3 + squared) * (1 + spec.has_l1)
    count = int(np.clip(per_decade * np.log10(highest / lowest), 10, 100))
    return np.geomspace(lowest, highest, count)
