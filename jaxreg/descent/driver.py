"""The loop of a run: take steps, evaluate, and write the history.

Under a transformation it is one `advance`. Outside, it is many short ones, between which the
progress bar moves and Ctrl-C is heard.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg import loop
from jaxreg.arrays import Array, compiled, namespace, pick, platform, select, tracing
from jaxreg.descent import steps, stopping
from jaxreg.descent.stopping import Entry, Verdict
from jaxreg.descent.task import Lanes, Task, Walker, training_loss
from jaxreg.model.status import RUNNING
from jaxreg.rows.fold import Chunked
from jaxreg.rows.objective import mean_losses
from jaxreg.rows.resident import buffers
from jaxreg.rows.spread import Resident, Spread
from jaxreg.rows.workers import THREADS, Workers

WORK_PER_CALL = 2**28  # multiplications: about a tenth of a second
PARAMETERS_PER_PIECE = 2**12  # lanes that run together should fit in the nearest cache
ENTRIES_PER_LOG = 2**15


class State(NamedTuple):
    step: Array
    due: Array  # the step of the next evaluation
    walker: Walker
    verdict: Verdict


class Outcome(NamedTuple):
    verdict: Verdict
    history: Entry  # (evaluations, lanes, ...)


class Buffered:
    """Rows too many to hold, which mini-batches are drawn from a buffer at a time."""

    def __init__(self, rows: Chunked, batch_size: int) -> None:
        self.sum = rows.sum
        self._buffers: Iterator[tuple[Resident, int]] = buffers(rows, batch_size)
        self._buffer: Any = None
        self._start = self._stop = 0  # the steps that the buffer serves

    def walk(self, task: Task, lanes: Lanes, walker: Walker, first: Array, last: Array) -> Walker:
        while first < last:
            if first == self._stop:
                self._buffer = None  # freed before the next is read
                self._buffer, batches = next(self._buffers)
                self._start, self._stop = int(first), int(first) + batches
            until = np.minimum(last, self._stop)
            walker = steps.on_batches(self._buffer, task, lanes, walker, first, until, self._start)
            first = until
        return walker


class Group(NamedTuple):
    """The lanes of one batch size."""

    task: Task
    lanes: Lanes


class Piece:
    """Lanes that one compiled call advances together, and how far they have come."""

    def __init__(self, data: tuple[Any, Any], task: Task, lanes: Lanes, theta: Array) -> None:
        (rows, validation), size = data, len(lanes.alpha) * theta.size
        if isinstance(rows, Chunked) and task.batch_size:
            rows = Buffered(rows, task.batch_size)
        # Rows that are read from Python keep the loop in Python too.
        step, slots = advance, 1
        if _is_resident(data):
            step, slots = _compiled_advance, int(np.clip(ENTRIES_PER_LOG // size, 1, 256))
        self._advance: Any = functools.partial(step, (rows, validation), task, lanes, slots=slots)
        self._stride = _steps_per_call(rows, task, size)
        self.state, self.logs, self.steps = _init(task, lanes, theta), [], int(task.steps)

    def go_on(self) -> None:
        self.state, log, written = self._advance(self.state, self.state.step + self._stride)
        self.logs.append(pick(log, slice(written)))
        if not _running(self.state):
            self._advance = None  # frees its buffer


def run(
    data: tuple[Any, Any],
    groups: list[Group],
    theta: Array,
    workers: Workers | None,
    devices: list[Any],
) -> list[Outcome]:
    """Every lane from `theta`. `data` are the training and the validation rows."""
    if workers is None:
        ends = (
            advance(data, task, lanes, _init(task, lanes, theta), task.steps, task.evaluations)
            for task, lanes in groups
        )
        return [Outcome(state.verdict, log) for state, log, _ in ends]

    # Each piece gathers the rows anew, so a group is split only as far as its share of the work.
    together = _is_resident(data) and not any(isinstance(rows, Spread) for rows in data)
    work = np.array([1 + 3 / (task.batch_size or np.inf) for task, _ in groups])
    shares = (together * max(len(devices), THREADS) * work / work.sum()).round().clip(1)
    places = itertools.cycle(devices if together and devices else [None])
    copy = functools.cache(lambda device: jax.device_put(data, device) if device else data)
    pieces = [
        [Piece(copy(next(places)), task, part, theta) for part in _split(lanes, theta.size, share)]
        for (task, lanes), share in zip(groups, shares.astype(int).tolist(), strict=True)
    ]
    _finish([piece for group in pieces for piece in group], together, workers)
    return [_outcome(p, len(group.lanes.alpha)) for p, group in zip(pieces, groups, strict=True)]


def _is_resident(data: tuple[Any, Any]) -> bool:
    return not any(isinstance(rows, Chunked) for rows in data)


def _finish(pieces: list[Piece], together: bool, workers: Workers) -> None:
    while active := [piece for piece in pieces if _running(piece.state)]:
        active = active if together else active[:1]
        list(workers.run((piece.go_on for piece in active), parallel=len(active) > 1))
        done, total = np.sum([(piece.state.step, piece.steps) for piece in pieces], axis=0).tolist()
        workers.progress.show(done, total, "steps", "training")


def _outcome(pieces: list[Piece], lanes: int) -> Outcome:
    verdict = _joined([piece.state.verdict for piece in pieces])
    history = side_by_side([_joined(piece.logs) for piece in pieces])
    return Outcome(pick(verdict, np.s_[:lanes]), pick(history, np.s_[:, :lanes]))


def _joined(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *trees)


def side_by_side(histories: list[Entry]) -> Entry:
    """The lanes of all the histories, padded to the longest."""
    if len(histories) == 1:
        return histories[0]
    xp, longest = namespace(histories[0].theta), max(len(h.step) for h in histories)
    blanks = (Entry.blank(h.theta[0], longest - len(h.step)) for h in histories)
    padded = jax.tree.map(lambda *parts: xp.concatenate(parts), histories, list(blanks))
    return jax.tree.map(lambda *parts: xp.concatenate(parts, axis=1), *padded)


def advance(
    data: tuple[Any, Any], task: Task, lanes: Lanes, state: State, limit: Array, slots: int
) -> tuple[State, Entry, Array]:
    """Run until step `limit`, or until `slots` evaluations fill the log."""
    (rows, validation), xp = data, namespace(state.step)
    if task.batch_size is None:
        walk = functools.partial(steps.on_all_rows, rows)
    elif isinstance(rows, Buffered):
        walk = rows.walk
    else:
        walk = functools.partial(steps.on_batches, rows)

    def measure(walker: Walker) -> Walker:
        return Walker(*walker[:2], *training_loss(rows, task, walker.theta * task.free))

    def one_round(carry: tuple[State, Entry, Array]) -> tuple[State, Entry, Array]:
        state, log, written = carry
        until = xp.minimum(state.due, limit)
        walker, is_due = walk(task, lanes, state.walker, state.step, until), until == state.due
        walker = loop.branch(is_due & ((until == 0) | bool(task.batch_size)), measure, walker)
        held_out = xp.full_like(walker.loss, np.nan)
        if validation is not None:
            theta = walker.theta * task.free
            held_out = loop.branch(
                is_due, lambda _: validation.sum(mean_losses, task.validation, theta), held_out
            )
        state = state._replace(step=until, walker=walker)
        return *_record(task, lanes, state, held_out, log, written), written + is_due

    def running(carry: tuple[State, Entry, Array]) -> Array:
        state, _, written = carry
        return _running(state) & (state.step < limit) & (written < slots)

    return loop.repeat(one_round, (state, Entry.blank(state.walker.theta, slots), 0), running)


_compiled_advance = compiled(advance, static_argnames="slots")


@compiled
def _init(task: Task, lanes: Lanes, theta: Array) -> State:
    zero, thetas = 0 * task.steps, jnp.broadcast_to(theta, (len(lanes.alpha), *theta.shape))
    opt_state = jax.vmap(lambda theta, rate: task.optimizer(rate).init(theta))(thetas, lanes.rate)
    walker = Walker(thetas, opt_state, jnp.zeros_like(lanes.alpha), jnp.zeros_like(thetas))
    return State(zero, zero, walker, stopping.init(thetas, zero))


@compiled
def _record(
    task: Task, lanes: Lanes, state: State, held_out: Array, log: Entry, slot: Array
) -> tuple[State, Entry]:
    """Judge and log each lane, if an evaluation is due."""
    step, due, walker, old = state
    verdict = jax.vmap(functools.partial(stopping.judge, task, step))(
        old, walker, lanes.alpha, held_out
    )
    live = jnp.where(old.status == RUNNING, 1, jnp.nan).astype(held_out.dtype)
    entry = Entry(
        step=jnp.where(old.status == RUNNING, step, -1),
        train_loss=live * walker.loss,
        validation_loss=live * held_out,
        learning_rate=live * task.rates(lanes, step[None])[0],
        theta=live[:, None, None] * walker.theta * task.free,
    )
    log = jax.tree.map(lambda a, b: lax.dynamic_update_index_in_dim(a, b, slot, 0), log, entry)
    following = step + jnp.minimum(task.eval_every, task.steps - step)
    due, verdict = select(step == due, (following, verdict), (due, old))
    return State(step, due, walker, verdict), log


def _running(state: State) -> Array:
    running = (state.verdict.status == RUNNING).any()
    return loop.any_lane(running) if tracing() else running


def _split(lanes: Lanes, parameters: int, workers: int) -> list[Lanes]:
    """Pieces of one size, so of one program. The last repeats a lane if it must."""
    count = len(lanes.alpha)
    most = max(PARAMETERS_PER_PIECE // parameters, 32) if platform() == "cpu" else 4096
    most = max(min(most, 2**24 // parameters, 4096), 1)
    pieces = min(count, workers * -(-count // (workers * most)))
    size = -(-count // pieces)
    index = np.minimum(np.arange(-(-count // size) * size), count - 1)
    return [pick(lanes, piece) for piece in index.reshape(-1, size)]


def _steps_per_call(rows: Any, task: Task, parameters: int) -> int:
    """From the work and not the clock, since all the processes of a job must agree."""
    whole = len(task.free) if task.quadratic else int(task.count)
    rows_per_step = (task.batch_size or whole) + whole / int(task.eval_every)
    is_local = platform() == "cpu" and not isinstance(rows, Spread | Buffered)
    overhead = 2**8 if is_local else 2**16
    return max(int(WORK_PER_CALL / (rows_per_step * (parameters + 64) + overhead)), 1)
