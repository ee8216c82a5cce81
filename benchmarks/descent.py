"""`train` and `sweep`, which must end at a loss no worse than the peer's."""

import numpy as np
from sklearn.linear_model import SGDRegressor

import jaxreg
from benchmarks import problems
from benchmarks.harness import Contest, case


def no_worse(X, y, ours, name, peer, share=1.0):
    def loss(fits):
        fits = fits if isinstance(fits, list) else [fits]
        return min(problems.objective("squared_error", X, y, 0, fitted) for fitted in fits)

    reached = loss(peer())
    return Contest(ours, {name: peer}, lambda fits: loss(fits) / reached - 1, 1e-9, share)


def batch(m, n, epochs=1000, rate=0.1):
    X, y = problems.data("squared_error", m, n)

    def numpy_loop():
        coef, intercept = np.zeros(n), 0.0
        for _ in range(epochs):
            error = X @ coef + intercept - y
            coef, intercept = coef - 2 * rate / m * (error @ X), intercept - 2 * rate * error.mean()
        return coef, intercept

    options = {"batch_size": None, "epochs": epochs, "learning_rate": rate, "standardize": False}
    return no_worse(X, y, lambda: jaxreg.train(X, y, **options), "NumPy loop", numpy_loop)


def sgd(X, y, **options):
    return SGDRegressor(penalty=None, max_iter=5, tol=None, random_state=0, **options).fit(X, y)


def stochastic(m, n, batch_size):
    X, y = problems.data("squared_error", m, n)
    rate = jaxreg.inverse_time(1, 1000 // batch_size)

    def ours():
        return jaxreg.train(X, y, batch_size=batch_size, epochs=5, learning_rate=rate)

    return no_worse(X, y, ours, "SGDRegressor", lambda: sgd(X, y))


def sweep(m, n, batch_size):
    X, y = problems.data("squared_error", m, n)
    rates = np.geomspace(1e-5, 1e-3, 64)

    def ours():
        return jaxreg.sweep(X, y, batch_size=batch_size, epochs=5, learning_rate=rates * batch_size)

    def loop():  # scikit-learn's loss has a ½, so the same step takes twice the rate
        return [sgd(X, y, learning_rate="constant", eta0=2 * rate) for rate in rates[10::16]]

    return no_worse(X, y, ours, "loop of SGDRegressor", loop, 4 / 64)


GROUP = "Gradient descent"
case(GROUP, "batch descent, 1,000 epochs, 100,000 × 50", 30, batch, 100_000, 50)
case(GROUP, "stochastic descent, 5 epochs, 100,000 × 100", 2, stochastic, 100_000, 100, 1)
case(GROUP, "stochastic descent, 5 epochs, 1,000,000 × 20", 2, stochastic, 10**6, 20, 1)
case(GROUP, "mini-batch 32, 5 epochs, 1,000,000 × 20", 3, stochastic, 10**6, 20, 32)
case(GROUP, "sweep of 64 rates, batch 1, 100,000 × 100", 10, sweep, 100_000, 100, 1)
case(GROUP, "sweep of 64 rates, batch 32, 100,000 × 100", 30, sweep, 100_000, 100, 32)
