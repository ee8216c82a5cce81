"""A device without float64, such as a TPU, imitated on whatever device there is."""

import numpy as np
import pytest

import jaxreg
from jaxreg.inputs import precision
from tests.support import LOSSES, close, problem


def both_ways(monkeypatch, job):
    expected = job()
    monkeypatch.setattr(precision, "has_float64", lambda: False)
    return job(), expected


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("degree", [1, 2])
def test_offsets_are_removed_on_the_host(monkeypatch, loss, degree):
    X, y = problem(loss, units=False)
    X += 1.7e9
    found, expected = both_ways(
        monkeypatch, lambda: jaxreg.predict(jaxreg.fit(X, y, loss=loss, degree=degree), X, raw=True)
    )
    assert found.dtype == np.float64 and not np.array_equal(found, expected)
    close(found, expected, atol=2e-4)


@pytest.mark.parametrize(
    "job",
    [
        lambda X, y: jaxreg.fit(jaxreg.stream(lambda: [(X[:9], y[:9]), (X[9:], y[9:])])).coef,
        lambda X, y: jaxreg.fit(X, y).intercept,
        lambda X, y: jaxreg.predict(jaxreg.fit(X, y), X) - y,
        lambda X, y: jaxreg.evaluate(jaxreg.fit(X, y), X, y)["rmse"],
        lambda X, y: jaxreg.cross_validate(X, y, alphas=[0.01, 1]).predictions - y,
        lambda X, y: jaxreg.cross_validate(X, y, alphas=[0.01, 1], folds="loo").loss,
        lambda X, y: jaxreg.train(X, y, epochs=3, validation=(X, y)).history.validation_loss,
        lambda X, y: jaxreg.summary(jaxreg.fit(X, y), X, y).statistic,
    ],
)
def test_every_job(monkeypatch, job):
    X, y = problem(units=False)
    close(*both_ways(monkeypatch, lambda: job(X + 1e6, y + 1e8)), rtol=1e-3, atol=1e-4)
