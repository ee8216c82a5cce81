"""Every job passes its data through here once, and gets rows that a solver can fold."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import tracing
from jaxreg.inputs import encoding, precision, survey
from jaxreg.inputs.data import NO_WEIGHT, Data, Origin
from jaxreg.inputs.raw import Raw, parse
from jaxreg.inputs.stream import Reader, Stream
from jaxreg.inputs.survey import Request
from jaxreg.model.losses import SQUARED_ERROR
from jaxreg.model.schema import Schema
from jaxreg.rows import packing, processes
from jaxreg.rows.chunk import Piece
from jaxreg.rows.design import FEWEST_SPARSE_COLUMNS
from jaxreg.rows.host import HostRows
from jaxreg.rows.shards import ShardRows, Shards
from jaxreg.rows.stream import StreamRows
from jaxreg.rows.views import Densified
from jaxreg.rows.workers import Workers


class Call:
    """One call of a job: whether it is traced, what it computes in, and where results go."""

    def __init__(self, X: Any, y: Any, progress: bool | None) -> None:
        self.traced = tracing()
        self.on_host = not self.traced and not isinstance(X, jax.Array)
        self.caller_x64: bool = jax.config.jax_enable_x64
        if self.on_host:
            self.dtype = precision.FLOAT64 if precision.has_float64() else precision.FLOAT32
        else:
            self.dtype = precision.callers_dtype(X, y)
        self.workers = Workers(False if self.traced else progress)
        is_placed = isinstance(X, jax.Array) and not self.traced and X.committed
        self._home = X.sharding if is_placed else None
        self.device = min(X.sharding.addressable_devices, key=lambda d: d.id) if is_placed else None
        if isinstance(X, Stream):
            self.collective = not X.local and jax.process_count() > 1
        else:
            is_global = self._home is not None and not X.is_fully_addressable
            self.collective = is_global and not X.is_fully_replicated

    def learn(self, X: Any, y: Any, weight: Any, asked: Request, *, centre: bool) -> Data:
        """Data to fit. `centre` says that the model is the same wherever the origin is."""
        first, lots = self._open(X, y, weight)
        if first and not (lots or self.collective or first.live is None or first.live.any()):
            raise ValueError(NO_WEIGHT)
        found = None if first is None else survey.survey(first, asked)
        if isinstance(lots, Reader) and found and survey.needs_all_rows(found, asked):
            surveys = (survey.survey(raw, asked, found) for raw in self._counted(lots))
            found = functools.reduce(survey.merge, surveys)
            first = lots.peek()
        if self.collective:
            found = functools.reduce(survey.merge, processes.share(found))
        if found is None:
            raise ValueError("X has no rows; there is nothing to fit")
        return self._load(first, lots, survey.conclude(found, asked), centre)

    def read(
        self,
        schema: Schema,
        X: Any,
        y: Any,
        weight: Any,
        origin: Origin | None = None,
        centre: bool = True,
    ) -> Data:
        """Data for a model that exists, or whose training data have this `origin`."""
        first, lots = self._open(X, y, weight)
        if first is None and not self.collective:
            raise ValueError("X has no rows; it must not be empty")
        if first is not None and first.y is None:
            raise ValueError("y is missing; pass the targets, or the name of a column of X")
        return self._load(first, lots, schema, centre, origin)

    def read_features(self, schema: Schema, X: Any) -> Data:
        if isinstance(X, Stream):
            raise ValueError(
                "X is a stream, whose predictions need not fit in memory; predict each chunk"
            )
        return self._load(parse(X, None, None, keep_on_device=not self.traced), None, schema, True)

    def deliver[T](self, tree: T) -> T:
        """NumPy results for a host call; else JAX arrays, on the devices of X."""
        if self.traced:
            return tree
        if self.on_host:
            return jax.tree.map(np.array, tree)
        home = self._home
        if isinstance(home, jax.sharding.NamedSharding):
            home = jax.sharding.NamedSharding(home.mesh, jax.sharding.PartitionSpec())
            put = functools.partial(jax.make_array_from_process_local_data, home)
            return jax.tree.map(lambda leaf: put(np.asarray(leaf)), tree)
        return jax.device_put(jax.tree.map(np.asarray, tree), home)

    def _open(self, X: Any, y: Any, weight: Any) -> tuple[Raw | None, Reader | None]:
        if not isinstance(X, Stream):
            raw = parse(X, y, weight, keep_on_device=not self.traced)
            return (raw if raw.X.shape[0] or self.collective else None), None
        if self.traced:
            raise ValueError(
                "a stream cannot be read under jit, vmap or grad; call the job outside them"
            )
        if y is not None or weight is not None:
            raise ValueError(
                "a stream brings its own y and sample_weight; yield (X, y, weights) from it"
            )
        lots = Reader(X, self.caller_x64)
        return lots.peek(), lots

    def _counted(self, lots: Reader) -> Iterator[Raw]:
        self.workers.passes += 1
        done = 0
        for raw in lots:
            self.workers.progress.show(done := done + raw.X.shape[0], None, "rows", "pass 1")
            yield raw

    def _load(
        self,
        first: Raw | None,
        lots: Reader | None,
        schema: Schema,
        centre: bool,
        origin: Origin | None = None,
    ) -> Data:
        piece = None if first is None else encoding.encode(first, schema)
        if piece and lots is None and not self.traced and packing.is_nearly_dense(piece.X):
            piece = piece._replace(X=Densified(piece.X))
        traits = None if piece is None else self._traits(piece, schema, centre)
        if self.collective:
            traits = next(filter(None, processes.share(traits)), None)
        if traits is None:
            raise ValueError("X has no rows on any process")
        form, origin, rounding = traits[0], origin or traits[1], traits[2]

        name = first and getattr(first.y, "name", None)

        if lots is not None:

            def read() -> Iterator[tuple[str, Piece]]:
                return (
                    (raw.where, origin.apply(encoding.encode(raw, schema), self.dtype))
                    for raw in lots
                )

            rows = StreamRows(read, _blank(schema, form), form, self.workers)
            rows.collective = self.collective
            return Data(rows, schema, origin, rounding, name)
        assert piece is not None
        piece = origin.apply(piece, self.dtype)
        if self.traced:
            rows = packing.whole(piece, form)
        else:
            source = ShardRows if isinstance(piece.X, Shards) else HostRows
            rows = source(piece, form, self.workers)
        return Data(rows, schema, origin, rounding, name)

    def _traits(
        self, piece: Piece, schema: Schema, centre: bool
    ) -> tuple[packing.Format, Origin, float]:
        layout, is_matrix = schema.layout, packing.is_sparse(piece.X)
        spreads = piece.y is not None and piece.y.shape[1] != schema.outputs
        thin = layout.numbers if is_matrix and layout.degree == 1 else layout.indicators
        sparse = thin >= FEWEST_SPARSE_COLUMNS
        form = packing.Format(self.dtype, layout.terms, schema.outputs * spreads, sparse, is_matrix)
        origin = Origin()
        if centre and self.dtype != precision.FLOAT64:
            middle = precision.origin(piece.X, piece.weight, self.dtype)
            origin = Origin(None if middle is None else precision.in_two_parts(middle))
            if schema.loss == SQUARED_ERROR.name:
                origin = origin._replace(y=precision.origin(piece.y, piece.weight, self.dtype))
        return form, origin, precision.storage_epsilon(piece.X)


@contextlib.contextmanager
def enter(X: Any, y: Any = None, progress: bool | None = None) -> Iterator[Call]:
    call = Call(X, y, progress)
    with contextlib.ExitStack() as scope:
        scope.enter_context(np.errstate(all="ignore"))  # failures are found and named instead
        scope.callback(call.workers.close)
        if call.on_host:
            scope.enter_context(jax.enable_x64(call.dtype == precision.FLOAT64))
        if call.device is not None:
            scope.enter_context(jax.default_device(call.device))
        if not call.traced and not jax.sharding.get_abstract_mesh().empty:
            scope.enter_context(jax.set_mesh(None))
        if call.collective:
            scope.enter_context(processes.together())
        yield call


def _blank(schema: Schema, form: packing.Format) -> Piece:
    index = np.empty((0, len(schema.categories)), np.int32) if schema.layout.indicators else None
    y = np.empty((0, 1 if form.classes else schema.outputs))
    return Piece(np.empty((0, schema.numbers)), y, None, index)
