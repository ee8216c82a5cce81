import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import plot
from tests.support import close, problem


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close(figure)


def test_the_curve_is_the_model(ax):
    x = np.arange(5.0)
    assert plot.fit(jaxreg.fit(x, x**2, degree=2), x, x**2, ax=ax) is ax
    close(ax.lines[0].get_ydata(), ax.lines[0].get_xdata() ** 2)


@pytest.mark.parametrize("n", [1, 2])
def test_names_stay_text(ax, n):
    X, y = problem("softmax", n=n)
    labels = [r"$\nothing$", "_hidden", "plain"]
    table = pd.DataFrame(X, columns=[r"$\frac$", "b"][:n]).assign(kind=np.array(labels)[y])
    plot.fit(jaxreg.fit(table, "kind", loss="softmax"), table, "kind", ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == labels
    assert ax.get_xlabel() == r"$\frac$"


def test_many_features_show_predictions(ax):
    X, y = problem()
    model = jaxreg.fit(X, y)
    close(
        plot.fit(model, X, y, ax=ax).collections[0].get_offsets(),
        np.c_[jaxreg.predict(model, X), y],
    )


def test_history(ax):
    run = jaxreg.train(*problem(), validation=0.2, epochs=5)
    close(plot.history(run, ax=ax).lines[1].get_ydata(), run.history.validation_loss)


def test_paths_lie_over_the_contours_of_the_loss(ax):
    x, y = problem(n=1, units=False)
    grid = jaxreg.sweep(x, y, learning_rate=[0.1, 0.01, 100], epochs=9)
    plot.paths(grid, x, y, ax=ax)
    close(
        ax.lines[0].get_xydata(), np.c_[grid.runs[0].history.intercept, grid.runs[0].history.coef]
    )
    intercept, slope = ax.collections[0].get_paths()[5].vertices[0]
    close(np.mean((intercept + slope * x[:, 0] - y) ** 2), ax.collections[0].levels[5], rtol=0.01)


def test_sweep(ax):
    grid = jaxreg.sweep(*problem(), learning_rate=[0.01, 0.1, 100], batch_size=[8, None], epochs=5)
    close(plot.sweep(grid, ax=ax).images[0].get_array().filled(np.inf).ravel(), grid.loss)


def test_cross_validation(ax):
    cv = jaxreg.cross_validate(*problem(), alphas=[1, 0, 0.1])
    close(plot.cross_validation(cv, ax=ax).lines[0].get_ydata(), cv.loss[[1, 2, 0]])
