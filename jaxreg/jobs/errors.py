"""What a job raises when the input was fine but the fit failed."""

from typing import Any

import numpy as np

from jaxreg.arrays import Array
from jaxreg.model.model import Model
from jaxreg.model.status import Status


class FitError(RuntimeError):
    """A fit that failed. The message says what to try.

    Attributes:
        status: the `Status`.
        model: the last iterate.
        run: from `train`, the `Run` with its history; else `None`.

    >>> try:
    ...     jaxreg.fit([1, 2, 3, 4], [0, 0, 1, 1], loss="log_loss")
    ... except jaxreg.FitError as error:
    ...     print(error.status.name)
    SEPARATED
    """

    def __init__(self, message: str, status: Status, model: Model, run: Any = None) -> None:
        super().__init__(message)
        self.status, self.model, self.run = status, model, run

    def __reduce__(self) -> tuple[Any, ...]:  # so that it can leave a worker process
        return type(self), (str(self), self.status, self.model, self.run)


def exact_failure(model: Model, escape: Array | None) -> FitError:
    status = Status(int(model.status))
    if status != Status.SEPARATED:
        advice = "use a larger alpha"
        if callable(model.schema.loss):
            advice += ", and check that the loss is smooth and has a minimum, or use train"
        return FitError(
            f"the fit did not converge at alpha={float(model.alpha):g}; {advice}", status, model
        )
    if escape is None:
        what = "one class" if model.classes is not None else "zeros"
        return FitError(
            f"y holds only {what}, so the intercept has no finite best value; add other rows",
            status,
            model,
        )
    pull = abs(np.asarray(escape)[:-1]).max(axis=1)
    leading = [j for j in np.argsort(-pull)[:3] if pull[j] >= 0.1 * pull.max()]
    names = ", ".join(f'"{model.feature_names[j]}"' for j in leading)
    what = "the classes" if model.classes is not None else "some rows"
    return FitError(
        f"{what} are separated, mainly by column {names}, "
        "so the loss keeps falling as the coefficients grow and "
        "no best fit exists; use alpha > 0, such as alpha=0.001, or check that column for a "
        "leak of the target or an extreme outlier",
        status,
        model,
    )


def divergence(run: Any, standardized: bool, lanes: int = 1) -> FitError:
    losses, rate = np.asarray(run.history.train_loss), float(run.history.learning_rate[0])
    which = f"all {lanes} lanes diverged; in the first," if lanes > 1 else "the run diverged:"
    advice = "use a smaller learning_rate"
    advice += (
        f" than {rate:.3g}, or None to derive one" if np.isfinite(rate) else " in the optimizer"
    )
    advice += "" if standardized else ", or standardize=True"
    return FitError(
        f"{which} the training loss went from {losses[0]:.3g} to {losses[-1]:.3g} in "
        f"{int(run.steps):,} steps; {advice}",
        Status.DIVERGED,
        run.model,
        run,
    )
