"""What an exact solver returns."""

from typing import NamedTuple

from jaxreg.arrays import Array
from jaxreg.model.features import Features


class Solution(NamedTuple):
    """All but `features` have a leading axis, with one entry for each alpha."""

    features: Features
    theta: Array  # (alphas, p, k)
    status: Array
    rank: Array
    escape: Array | None = None  # like theta: where the parameters run off to, if SEPARATED
    raw: Array | None = None  # theta on raw features, if known better than converting would give
