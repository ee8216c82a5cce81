"""`fit` on NumPy arrays, and many small fits under `vmap`."""

import jax
import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge

import jaxreg
from benchmarks import problems
from benchmarks.harness import Contest, case

GROUP = "Exact fits"


def contest(loss, X, y, alpha):
    return Contest(
        lambda: jaxreg.fit(X, y, loss=loss, alpha=alpha, standardize=False),
        problems.peers(loss, X, y, alpha),
        problems.excess(loss, X, y, alpha),
    )


def one_fit(loss, m, n, mixed=False, alpha=1e-3):
    return contest(loss, *problems.data(loss, m, n, mixed), alpha)


def text(loss, m=10_000, n=50_000):
    """Like word counts: a few columns are common, and rows differ much in length."""
    rng, frequency = np.random.default_rng(0), 1 / np.arange(1, n + 1)
    rows = np.repeat(np.arange(m), rng.lognormal(4.5, 0.7, m).astype(int) + 1)
    words = rng.choice(n, len(rows), p=frequency / frequency.sum())
    X = TfidfTransformer().fit_transform(sparse.csr_array((np.ones(len(rows)), (rows, words))))
    return contest(loss, X, problems.targets(loss, X * n**0.5), 1 / m)


def probe(classes, m=50_000, n=768, alpha=1e-4):
    """Like embeddings: a cloud around each class's centre, with a spectrum that falls off."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=m)
    centres = 0.1 * rng.standard_normal((classes, n), np.float32)
    X = rng.standard_normal((m, n), np.float32) + centres[y]
    mixing = np.linalg.qr(rng.normal(size=(n, n)))[0] * (4 / np.sqrt(np.arange(1, n + 1)))[:, None]
    X = X @ mixing.astype(np.float32)
    # In float32 the peer stalls short of the accuracy, so it gets a float64 copy, untimed.
    peers = problems.peers("softmax", X.astype(float), y, alpha)
    return contest("softmax", X, y, alpha)._replace(peers=peers)


def many_fits(loss, count=10_000, m=200, n=5, alpha=0.01, looped=300):
    X, y = problems.data(loss, count * m, n)
    X, y = X.reshape(count, m, n), y.reshape(count, m)
    fit_all = jax.jit(
        jax.vmap(lambda X, y: jaxreg.fit(X, y, loss=loss, alpha=alpha, standardize=False))
    )
    errors = [problems.excess(loss, X[i], y[i], alpha) for i in range(looped)]

    def ours():
        with jax.enable_x64(True):
            models = fit_all(X, y)
            return zip(np.asarray(models.coef), np.asarray(models.intercept), strict=True)

    def loop(make):
        return lambda: [make().fit(X[i], y[i]) for i in range(looped)]

    peers = {"loop of Ridge": loop(lambda: Ridge(m * alpha / 2))}
    if loss == "log_loss":
        peers = {
            f"loop of LogisticRegression {solver}": [
                loop(
                    lambda solver=solver, tol=tol: LogisticRegression(
                        alpha=m * alpha, solver=solver, tol=tol
                    )
                )
                for tol in (1e-4, 1e-5, 1e-6, 1e-7)
            ]
            for solver in ("newton-cholesky", "lbfgs")
        }
    return Contest(
        ours,
        peers,
        lambda fits: max(e(f) for e, f in zip(errors, fits, strict=False)),
        peer_share=looped / count,
    )


for label, loss, shapes in [
    (
        "ridge",
        "squared_error",
        [(20_640, 8, 2), (10**6, 20, 3), (10**6, 100, 2), (50_000, 1000, 1.5)],
    ),
    ("logistic", "log_loss", [(10_000, 10, 2), (500_000, 20, 4), (200_000, 100, 2)]),
    ("Poisson", "poisson", [(500_000, 20, 2)]),
]:
    for m, n, target in shapes:
        for mixed in (False, True):
            name = f"{label} {m:,} × {n}{', mixed units' * mixed}"
            case(GROUP, name, target, one_fit, loss, m, n, mixed)
case(GROUP, "wide ridge 100 × 50,000", 2, one_fit, "squared_error", 100, 50_000, alpha=1.0)
for label, loss in [("ridge", "squared_error"), ("logistic", "log_loss")]:
    case(GROUP, f"{label} on sparse text, 10,000 × 50,000", 1, text, loss)
for classes in (10, 100):
    case(GROUP, f"softmax probe 50,000 × 768, float32, {classes} classes", 2, probe, classes)
case(GROUP, "10,000 ridge fits of 200 × 5 under vmap", 30, many_fits, "squared_error")
case(GROUP, "10,000 logistic fits of 200 × 5 under vmap", 20, many_fits, "log_loss")
