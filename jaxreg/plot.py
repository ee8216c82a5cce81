"""Pictures of fits and runs. Each function draws on `ax`, or on a new figure, and returns it."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize

from jaxreg.inputs import raw
from jaxreg.inputs.tables import Column, Frame
from jaxreg.jobs.cross_validate import CrossValidation
from jaxreg.jobs.evaluate import losses_at
from jaxreg.jobs.predict import check_model, predict, predict_proba
from jaxreg.jobs.run import Run, Sweep
from jaxreg.model.model import Model

__all__ = ["cross_validation", "fit", "history", "paths", "sweep"]

MOST_POINTS = 5000
MOST_IN_LEGEND = 12


def fit(model: Model, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The data with the fitted curve, or with the decision boundary of a two-feature classifier.

    For a regression on more features it shows the targets against their predictions.

    >>> x, y = [0, 1, 2, 3], [0, 1, 1, 4]
    >>> jaxreg.plot.fit(jaxreg.fit(x, y, degree=2), x, y).get_xlabel()
    'x0'
    """
    check_model(model)
    schema, data = model.schema, raw.parse(X, y, None)
    features = 0 if schema.categories else schema.numbers
    several = schema.outputs > 1 and schema.loss != "softmax"
    if np.ndim(model.status) or several or (schema.labels and features not in (1, 2)):
        raise ValueError(
            "plot.fit takes one model of one target, and for classes at most two features, "
            "all numeric"
        )
    ax, given = _axes(ax), data.y
    name = given.name if isinstance(given, Column) else "y"
    target = given.values() if isinstance(given, Column) else np.asarray(given).ravel()
    shown = slice(None, None, len(target) // MOST_POINTS + 1)
    dots = {"s": 14 if len(target) < 1000 else 4, "alpha": 0.7, "linewidths": 0}
    if schema.labels is None and features != 1:
        predicted = np.ravel(predict(model, X))[shown]
        ax.scatter(predicted, target[shown].astype(float), color="0.4", **dots)
        ax.axline((predicted[0], predicted[0]), slope=1)
        return _titled(ax, f"predicted {name}", name)

    if isinstance(data.X, Frame) and schema.names:
        points = np.stack([data.X[column].numbers("X") for column in schema.names], axis=1)
    else:
        points = raw.dense_matrix(data.X)
    points, target = np.asarray(points, float)[shown], target[shown]
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    if features == 2 and schema.labels is not None:
        grid = np.meshgrid(*np.linspace(low - (high - low) / 20, high + (high - low) / 20, 300).T)
        _boundary(ax, model, grid)
        handles = [
            ax.scatter(*points[target == label].T, color=f"C{index}", **dots)
            for index, label in enumerate(schema.labels.array)
        ]
        _legend(ax, handles, schema.labels.values)
        return _titled(ax, *schema.variables)

    grid = np.linspace(low, high, 400)
    if schema.labels is None:
        if not any(c.get_gid() == "data" for c in ax.collections):  # for several models on one axes
            ax.scatter(points[:, 0], target.astype(float), color="0.4", gid="data", **dots)
        ax.plot(grid, predict(model, grid))
        return _titled(ax, schema.variables[0], name)
    classes = schema.labels.array
    chances = np.asarray(predict_proba(model, grid)).reshape(len(grid), -1)
    if len(classes) == 2:
        ax.scatter(points[:, 0], target == classes[1], color="0.4", **dots)
        ax.plot(grid, chances[:, 1])
        return _titled(ax, schema.variables[0], f"probability of {classes[1]}")
    for index, label in enumerate(classes):
        ax.scatter(
            x := points[target == label, 0], 0 * x - 0.03 * (index + 1), color=f"C{index}", **dots
        )
    _legend(ax, [ax.plot(grid, p, color=f"C{i}")[0] for i, p in enumerate(chances.T)], classes)
    return _titled(ax, schema.variables[0], "probability")


def _boundary(ax: Axes, model: Model, grid: Sequence[np.ndarray]) -> None:
    chances = np.asarray(predict_proba(model, np.stack([axis.ravel() for axis in grid], axis=1)))
    chances = chances.reshape(*grid[0].shape, -1)
    count = chances.shape[-1]
    colours = ListedColormap([f"C{index}" for index in range(count)])
    ax.pcolormesh(
        *grid,
        chances.argmax(axis=-1),
        cmap=colours,
        vmin=-0.5,
        vmax=count - 0.5,
        alpha=0.12,
        rasterized=True,
    )
    for index in range(1, count):
        lead = chances[..., index] - np.delete(chances, index, axis=-1).max(axis=-1)
        if lead.min() < 0 < lead.max():
            ax.contour(*grid, lead, levels=[0], colors="0.2", linewidths=1)


def history(run: Run, *, ax: Axes | None = None) -> Axes:
    """The training and validation loss at each evaluation, with the best one marked.

    >>> run = jaxreg.train([0, 1, 2, 3], [1, 3, 5, 8], epochs=20)
    >>> jaxreg.plot.history(run).get_xlabel()
    'step'
    """
    ax, log = _axes(ax), run.history
    step, training, validation = map(np.asarray, (log.step, log.train_loss, log.validation_loss))
    ax.plot(step, training, label="training")
    if np.isfinite(validation).any():
        ax.plot(step, validation, label="validation")
        best = np.nanargmin(validation)
        ax.plot(step[best], validation[best], "ko", fillstyle="none", markersize=9, label="best")
    ax.set_yscale(_scale(training))
    ax.legend()
    return _titled(ax, "step", "loss")


def paths(
    runs: Run | Sweep | Sequence[Run] | Mapping[str, Run], X: Any, y: Any, *, ax: Axes | None = None
) -> Axes:
    """The paths of runs through parameter space, over the contours of the loss on `X, y`.

    With one term the axes are the intercept and its coefficient. With more they are the first two
    coefficients, and the rest stay where the first run ended. A mapping's keys are the legend.

    >>> x, y = [0, 1, 2, 3], [1, 3, 5, 8]
    >>> jaxreg.plot.paths({"batch": jaxreg.train(x, y, epochs=20)}, x, y).get_xlabel()
    'intercept'
    """
    if isinstance(runs, Sweep):
        runs = {
            name: run
            for name, run in zip(_lane_names(runs), runs.runs, strict=True)
            if not run.model.status
        }
    runs = [runs] if isinstance(runs, Run) and not np.ndim(runs.steps) else runs
    named = runs if isinstance(runs, Mapping) else {f"run {i}": run for i, run in enumerate(runs)}
    model = next(iter(named.values())).model
    if model.schema.outputs > 1:
        raise ValueError("plot.paths takes runs with one output, not several targets or softmax")
    names = [*model.feature_names, "intercept"]
    pair = [1, 0] if len(names) == 2 else [0, 1]
    ax, tracks = _axes(ax), []
    for run in named.values():
        track = np.column_stack(
            [np.reshape(run.history.coef, (len(run.history.step), -1)), run.history.intercept]
        )
        tracks.append(track[np.isfinite(track).all(axis=1)])

    visited = np.concatenate(tracks)[:, pair]
    low, high = visited.min(axis=0), visited.max(axis=0)
    margin = np.where(high > low, high - low, 1) / 4
    grid = np.meshgrid(*np.linspace(low - margin, high + margin, 80).T)
    parameters = np.tile(tracks[0][-1], (grid[0].size, 1))
    parameters[:, pair] = np.stack([axis.ravel() for axis in grid], axis=1)
    loss = losses_at(model, X, y, parameters[:, :, None]).reshape(grid[0].shape)
    levels = np.unique(np.nanquantile(loss, np.linspace(0.06, 0.98, 12) ** 2))
    ax.contour(*grid, loss, levels=levels, colors="0.75", linewidths=0.8)
    lines = [ax.plot(*t[:, pair].T, ".-", markersize=3, linewidth=1)[0] for t in tracks]
    ax.plot(*np.array([track[0, pair] for track in tracks]).T, "ko", fillstyle="none")
    if len(lines) > 1 or isinstance(runs, Mapping):
        _legend(ax, lines, named)
    return _titled(ax, names[pair[0]], names[pair[1]])


def sweep(grid: Sweep, *, ax: Axes | None = None) -> Axes:
    """The loss along one axis of a sweep, or a heat map of two, at the best value of a third.

    >>> grid = jaxreg.sweep([0, 1, 2, 3], [1, 3, 5, 8], learning_rate=[0.01, 0.1], epochs=20)
    >>> jaxreg.plot.sweep(grid).get_xlabel()
    'learning rate'
    """
    ax, ticks = _axes(ax), _ticks(grid)
    loss = np.asarray(grid.loss, float).reshape([len(values) for values in ticks.values()])
    swept = [axis for axis, length in enumerate(loss.shape) if length > 1][:2] or [1]
    loss = loss.min(axis=tuple({0, 1, 2} - set(swept)))
    axes = [[*ticks.items()][axis] for axis in swept]
    best, finite = np.unravel_index(loss.argmin(), loss.shape), loss[np.isfinite(loss)]
    if len(axes) == 1:
        ax.plot(np.where(np.isfinite(loss), loss, np.nan), "o-", markersize=4)
        ax.plot(best[0], loss[best], "ko", fillstyle="none", markersize=11, label="best")
        if (failed := np.flatnonzero(np.isinf(loss))).size:
            ax.plot(failed, 0 * failed + finite.max(), "x", color="C3", label="diverged")
        ax.set_yscale(_scale(finite))
        ax.legend()
    else:
        norm = LogNorm() if _scale(finite) == "log" else Normalize()
        colours = plt.get_cmap("viridis_r").with_extremes(bad="0.9")
        image = ax.imshow(
            np.ma.masked_invalid(loss), cmap=colours, norm=norm, aspect="auto", origin="lower"
        )
        ax.figure.colorbar(image, ax=ax, label="loss (×: diverged, ○: best)")
        ax.plot(*np.nonzero(np.isinf(loss))[::-1], "x", color="0.4")
        ax.plot(*best[::-1], "ko", fillstyle="none", markersize=11)
    for axis, (_, values) in zip((ax.xaxis, ax.yaxis), axes[::-1], strict=False):
        shown = range(0, len(values), len(values) // 9 + 1)
        axis.set_ticks(shown, [values[i].replace(", ", ",\n") for i in shown])
    return _titled(ax, axes[-1][0], axes[0][0] if len(axes) > 1 else "loss")


def cross_validation(cv: CrossValidation, *, ax: Axes | None = None) -> Axes:
    """The held-out loss against alpha, with the standard error of the folds and the best alpha.

    >>> cv = jaxreg.cross_validate(np.arange(20.0), np.arange(20.0) % 7)
    >>> jaxreg.plot.cross_validation(cv).get_xlabel()
    'alpha'
    """
    ax, order = _axes(ax), np.argsort(np.asarray(cv.alphas))
    alphas, loss = np.asarray(cv.alphas)[order], np.ma.masked_invalid(np.asarray(cv.loss)[order])
    folds = np.ma.masked_invalid(np.asarray(cv.fold_loss))
    error = (folds.std(axis=0) / np.sqrt(max(len(folds) - 1, 1)))[order]
    (line,) = ax.plot(alphas, loss, ".-")
    ax.fill_between(
        alphas, loss - error, loss + error, color=line.get_color(), alpha=0.15, linewidth=0
    )
    ax.plot(
        cv.alpha,
        loss.min(),
        "ko",
        fillstyle="none",
        markersize=11,
        label=f"best alpha, {float(cv.alpha):.3g}",
    )
    if alphas[0] > 0:
        ax.set_xscale("log")
    elif alphas[-1] > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0][0])
    ax.set_yscale(_scale(loss.compressed()))
    ax.legend()
    return _titled(ax, "alpha", "held-out loss")


def _ticks(grid: Sweep) -> dict[str, list[str]]:
    return {
        "batch size": [str(size or "all") for size in grid.batch_sizes],
        "learning rate": [grid.describe(rate) for rate in grid.learning_rates],
        "alpha": [f"{alpha:.3g}" for alpha in grid.alphas],
    }


def _lane_names(grid: Sweep) -> list[str]:
    ticks = _ticks(grid)
    return [
        ", ".join(
            f"{name} {values[i]}"
            for (name, values), i in zip(ticks.items(), lane, strict=True)
            if len(values) > 1
        )
        for lane in np.ndindex(*map(len, ticks.values()))
    ]


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _scale(values: np.ndarray) -> str:
    values = values[np.isfinite(values)]
    return "log" if values.size and 0 < 20 * values.min() < values.max() else "linear"


def _titled(ax: Axes, x: str, y: str) -> Axes:
    """Users' names are text, even with dollar signs in them."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax


def _legend(ax: Axes, handles: Sequence[Any], names: Any) -> None:
    if len(handles) <= MOST_IN_LEGEND:
        # The names are set afterwards, as a legend may leave out one that starts with "_".
        texts = ax.legend(handles, ["x"] * len(handles)).get_texts()
        for text, name in zip(texts, names, strict=True):
            text.set(text=str(name), parse_math=False)
