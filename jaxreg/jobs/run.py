"""The results of `train` and `sweep`."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np

from jaxreg.arrays import Array, is_concrete, pick, static
from jaxreg.model.display import Table, Tabular
from jaxreg.model.model import Model
from jaxreg.model.status import Status


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class History(Tabular):
    """One entry per evaluation, entry 0 being the start. Parameters are in the user's units.

    Under a transformation the entries after a stop are NaN, with step −1.

    >>> run = jaxreg.train([0, 1, 2, 3], [1, 3, 5, 7], batch_size=2, epochs=3)
    >>> run.history.step.tolist()
    [0, 2, 4, 6]
    """

    step: Array
    train_loss: Array
    validation_loss: Array
    learning_rate: Array
    coef: Array
    intercept: Array

    def _table(self) -> Table:
        if not is_concrete(self.step) or self.step.ndim != 1:
            return Table(f"History of shape {np.shape(self.step)}")
        names = ("step", "train_loss", "validation_loss", "learning_rate")
        columns = [(name, np.asarray(getattr(self, name))) for name in names]
        return Table("History", [c for c in columns if not np.isnan(c[1]).all()], most_rows=10)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Run(Tabular):
    """What `train` returns. A stack of runs has leading axes, and `runs[i]` picks one.

    Attributes:
        model: the best one evaluated if there were validation data, else the last.
        history: a `History`.
        steps: how many were taken.
        gradient_norm: of the whole objective at `model`, in the features that were descended.

    >>> int(jaxreg.train([0, 1, 2, 3], [1, 3, 5, 7], batch_size=2, epochs=3).steps)
    6
    """

    model: Model
    history: History
    steps: Array
    gradient_norm: Array

    def __len__(self) -> int:
        return len(self.model)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        model = self.model[index]
        history, steps, norm = pick((self.history, self.steps, self.gradient_norm), index)
        if is_concrete(history.step) and history.step.ndim == 1:
            history = pick(history, slice(int((np.asarray(history.step) >= 0).sum())))
        return replace(self, model=model, history=history, steps=steps, gradient_norm=norm)

    def _table(self) -> Table:
        if not is_concrete(self.steps) or np.ndim(self.steps):
            return Table(f"Run, a stack of shape {np.shape(self.steps)}")
        status, norm = Status(int(self.model.status)).name, float(self.gradient_norm)
        title = f"Run: {int(self.steps):,} steps, gradient norm {norm:.3g}, {status}"
        return self.history._table()._replace(title=title)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Tabular):
    """What `sweep` returns: one lane for each point of the grid.

    Attributes:
        settings: each lane's `"batch_size"`, `"learning_rate"` and `"alpha"`.
        loss: on the validation data if there were any, else the training data; `inf` if diverged.
        status: compares with `Status`.
        runs: `runs[i]` is the `Run` of lane i.
        best: the lane of least loss.
        model: that lane's.

    >>> grid = jaxreg.sweep([0, 1, 2, 3], [1, 3, 5, 7], learning_rate=[0.1, 10], epochs=20)
    >>> grid.settings["learning_rate"], int(grid.best)
    ([0.1, 10.0], 0)
    """

    loss: Array
    runs: Run
    best: Array
    model: Model
    learning_rates: Any
    alphas: Any
    batch_sizes: tuple[int | None, ...] = static()

    @property
    def status(self) -> Array:
        return self.runs.model.status

    @property
    def settings(self) -> dict[str, list[Any]]:
        axes = (self.batch_sizes, self.learning_rates, self.alphas)
        lanes = zip(*itertools.product(*(map(_plain, axis) for axis in axes)), strict=True)
        return dict(zip(("batch_size", "learning_rate", "alpha"), map(list, lanes), strict=True))

    def _table(self) -> Table:
        if not is_concrete(self.best) or np.ndim(self.best):
            return Table(f"Sweep with losses of shape {np.shape(self.loss)}")
        settings = self.settings
        settings["learning_rate"] = [self.describe(rate) for rate in settings["learning_rate"]]
        outcome = {"loss": np.asarray(self.loss), "steps": np.asarray(self.runs.steps)}
        status = [Status(code).name for code in np.asarray(self.status)]
        columns = {"lane": range(len(status)), **settings, **outcome, "status": status}
        return Table(f"Sweep: best is lane {int(self.best)}", [*columns.items()])

    def describe(self, rate: Any) -> str:
        """A few words for one of the learning rates."""
        if callable(rate):
            return f"schedule {[*self.learning_rates].index(rate)}, from {np.asarray(rate(0)):.3g}"
        return "derived" if rate is None else f"{rate:.3g}"


def _plain(setting: Any) -> Any:
    return setting.item() if is_concrete(setting) and not np.ndim(setting) else setting
