"""The threads and the progress bar of one job."""

import collections
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

THREADS = min(max(os.process_cpu_count() or 1, 2), 8)
QUIET_SECONDS = 1.0


class Progress:
    """A bar that costs nothing, not even an import, until it is due."""

    def __init__(self, wanted: bool | None) -> None:
        if wanted is None:
            watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
            self._due = time.monotonic() + QUIET_SECONDS if watched else np.inf
        else:
            self._due = 0 if wanted else np.inf
        self._bar: Any = None
        self._unit = ""

    def show(self, done: int, total: int | None, unit: str, label: str) -> None:
        if time.monotonic() < self._due or (self._unit == "steps" and unit != "steps"):
            return
        if self._bar is None or unit != self._unit:
            from tqdm.auto import tqdm

            self.close()
            quiet = type("Bar", (tqdm,), {"monitor_interval": 0})  # tqdm's monitor thread lingers
            self._bar = quiet(
                desc=label, total=total, initial=done, unit=f" {unit}", unit_scale=True, leave=False
            )
            self._unit = unit
        self._bar.set_description(label, refresh=False)
        if done < self._bar.n:
            self._bar.reset(total)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class Workers:
    """Runs chunks side by side.

    XLA spreads one small block over the cores poorly; whole chunks on threads scale almost fully.
    """

    def __init__(self, progress: bool | None = False) -> None:
        self.progress = Progress(progress)
        self.passes = 0
        self._pool: ThreadPoolExecutor | None = None

    def run[T](self, tasks: Iterable[Callable[[], T]], parallel: bool = True) -> Iterator[T]:
        """The results in order, so that a sum does not depend on timing. Reads few tasks ahead."""
        if not parallel:
            yield from (task() for task in tasks)
            return
        self._pool = self._pool or ThreadPoolExecutor(THREADS, "jaxreg")
        config: Any = jax.config
        x64, device = config.jax_enable_x64, config.jax_default_device

        def in_scope(task: Callable[[], T]) -> T:  # these settings belong to a thread
            with jax.enable_x64(x64), jax.default_device(device), np.errstate(all="ignore"):
                return task()

        pending: collections.deque[Future[T]] = collections.deque()
        for task in tasks:
            pending.append(self._pool.submit(in_scope, task))
            if len(pending) > 2 * THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def close(self) -> None:
        self.progress.close()
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
