"""What comes through the door: rows, and what is needed to speak of them in the user's terms."""

from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np

from jaxreg.arrays import Array
from jaxreg.inputs import faults, precision
from jaxreg.model.features import Features
from jaxreg.model.model import Model
from jaxreg.model.schema import Schema
from jaxreg.rows import processes
from jaxreg.rows.chunk import Piece
from jaxreg.rows.fold import Chunked, Rows
from jaxreg.rows.views import Centred

NO_WEIGHT = "sample_weight is zero for every row; give some row a positive weight"


class Origin(NamedTuple):
    """What is subtracted from X and y on the host before they are narrowed to float32."""

    X: np.ndarray | None = None  # in two parts
    y: np.ndarray | None = None

    def apply(self, piece: Piece, dtype: np.dtype) -> Piece:
        def less(values: Any, origin: np.ndarray) -> Any:
            if isinstance(values, jax.Array):
                return values - origin.astype(dtype)
            return Centred(values, origin, dtype)

        if self.X is not None:
            piece = piece._replace(X=less(piece.X, self.X.sum(axis=0, dtype=np.float64)))
        return piece if self.y is None else piece._replace(y=less(piece.y, self.y))


class Data(NamedTuple):
    rows: Rows
    schema: Schema
    origin: Origin
    storage_epsilon: float
    target_name: str | None

    def place(self, model: Model) -> tuple[Features, Array]:
        """The model's features and parameters for these rows, in their dtype."""
        features, theta = model.features, model.theta
        distance = precision.distance(self.origin.X, model.origin)
        features = features if distance is None else features.moved(distance)
        if self.origin.y is not None:
            theta = theta - np.eye(theta.shape[-2])[:, -1:] * self.origin.y
        return jax.tree.map(lambda leaf: leaf.astype(self.rows.dtype), (features, theta))

    def raise_fault(self, part: str | None = None) -> NoReturn:
        """Call when a sum over the rows, or over this `part` of them, was invalid."""
        assert isinstance(self.rows, Chunked)
        weighed = faults.check(self.rows.pieces(), self.schema, self.target_name)
        if not any(processes.share(weighed) if self.rows.collective else [weighed]):
            raise ValueError(NO_WEIGHT)
        if part:
            raise ValueError(
                f"{part} has no row of positive sample_weight; split the rows otherwise"
            )
        raise ValueError(
            f"X, y or sample_weight is too large to compute with in {self.rows.dtype}; rescale it"
        )
