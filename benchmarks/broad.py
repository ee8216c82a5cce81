"""Every job through every way in, on shapes that are drawn from a seed."""

import functools
import itertools
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.preprocessing import PolynomialFeatures

import jaxreg
from benchmarks import problems, selection, tables
from benchmarks.harness import Contest, case

GROUP = "Across the board"
ALPHA = 1e-2


def on_device(X):
    with jax.enable_x64(True):
        return jax.device_put(X)


WAYS = {
    "C order": lambda X: X,
    "column order": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "JAX": on_device,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": pl.DataFrame,
    "sparse": sparse.csr_array,
}


class Problem(NamedTuple):
    loss: str
    X: np.ndarray  # the same numbers as `given`, in float64
    y: np.ndarray
    given: object
    weight: np.ndarray | None

    @property
    def options(self):
        return {"loss": self.loss, "standardize": False, "sample_weight": self.weight}

    def peers(self, X=None, alpha=ALPHA, l1_ratio=0.0, **options):
        X = self.given if X is None else X
        return problems.peers(self.loss, X, self.y, alpha, l1_ratio, self.weight, **options)

    def excess(self, X=None, alpha=ALPHA, l1_ratio=0.0):
        return problems.excess(
            self.loss, self.X if X is None else X, self.y, alpha, l1_ratio, self.weight
        )

    def allowed(self):
        return 1e-5 if getattr(self.given, "dtype", None) == np.float32 else 1e-8


def fit(p, l1_ratio=0.0):
    ours = functools.partial(jaxreg.fit, p.given, p.y, alpha=ALPHA, l1_ratio=l1_ratio, **p.options)
    return Contest(ours, p.peers(l1_ratio=l1_ratio), p.excess(l1_ratio=l1_ratio), p.allowed())


def polynomial(p):
    expand = PolynomialFeatures(2, include_bias=False).fit_transform
    ours = functools.partial(jaxreg.fit, p.given, p.y, alpha=ALPHA, degree=2, **p.options)
    return Contest(ours, p.peers(prepare=expand), p.excess(expand(p.X)), p.allowed())


def adapter(p):
    kind = jaxreg.sklearn.Regressor if p.loss == "squared_error" else jaxreg.sklearn.Classifier
    estimator = kind(alpha=ALPHA, standardize=False)
    return Contest(
        lambda: estimator.fit(p.given, p.y, p.weight), p.peers(), p.excess(), p.allowed()
    )


def path(p):
    alphas = np.geomspace(1, 1e-3, 8)
    errors, each = [p.excess(alpha=a) for a in alphas], [p.peers(alpha=a) for a in alphas]

    def ladder(name):
        rungs = zip(*(np.atleast_1d(peers[name]) for peers in each), strict=True)
        return [lambda rung=rung: [attempt() for attempt in rung] for rung in rungs]

    return Contest(
        lambda: jaxreg.path(p.given, p.y, alphas=alphas, **p.options),
        {f"loop of {name}": ladder(name) for name in each[0]},
        lambda fits: max(error(fitted) for error, fitted in zip(errors, fits, strict=True)),
        p.allowed(),
    )


def cross_validate(p):
    contest = selection.contest(
        p.loss, p.X, p.y, np.geomspace(1e-3, 1, 10), 5, 0.0, p.weight, lambda _: p.given
    )
    return contest._replace(allowed=p.allowed())


def descent(p, rates=(None,)):
    """Within 2% of the least loss, which the peer's own stopping rule does not always reach."""
    kind = linear_model.SGDRegressor if p.loss == "squared_error" else linear_model.SGDClassifier
    peer = functools.partial(
        kind, loss=p.loss, alpha=ALPHA, tol=None, learning_rate="invscaling", random_state=0
    )
    exact = jaxreg.fit(p.X, p.y, alpha=ALPHA, **p.options)
    least = problems.objective(p.loss, p.X, p.y, ALPHA, exact, weight=p.weight)

    def ours():
        job, rate = (jaxreg.sweep, list(rates)) if len(rates) > 1 else (jaxreg.train, None)
        return [job(p.given, p.y, alpha=ALPHA, epochs=10, learning_rate=rate, **p.options)]

    def loop(epochs):
        return [
            peer(eta0=rate or 0.01, max_iter=epochs).fit(p.given, p.y, sample_weight=p.weight)
            for rate in rates
        ]

    def error(fits):
        return (
            min(problems.objective(p.loss, p.X, p.y, ALPHA, f, weight=p.weight) for f in fits)
            / least
            - 1
        )

    return Contest(
        ours, {kind.__name__: [functools.partial(loop, 10 * 2**i) for i in range(8)]}, error, 0.02
    )


def fitted_pair(p):
    """A model, and the name and estimator of a peer that has the same parameters."""
    model = jaxreg.fit(p.X, p.y, alpha=ALPHA, **p.options)
    name, attempts = next(iter(p.peers().items()))
    peer = np.atleast_1d(attempts)[0]()
    peer.coef_ = model.coef.T.reshape(peer.coef_.shape)
    peer.intercept_ = model.intercept.reshape(np.shape(peer.intercept_))
    return model, name.split()[0], peer


def predict(p):
    model, name, peer = fitted_pair(p)
    expected = peer.predict(p.given)
    return Contest(
        lambda: np.asarray(jaxreg.predict(model, p.given)),
        {name: lambda: peer.predict(p.given)},
        lambda found: np.mean(abs(found - expected)),
        1e-4,
    )


def evaluate(p):
    model, _, peer = fitted_pair(p)

    def scores():
        y, weighted = p.y, {"sample_weight": p.weight}
        predicted = peer.predict(p.given)
        if model.classes is None:
            found = (metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error)
            return [score(y, predicted, **weighted) for score in found][0]  # noqa: RUF015
        chances = peer.predict_proba(p.given)
        (
            metrics.log_loss(y, chances, **weighted),
            metrics.balanced_accuracy_score(y, predicted, **weighted),
        )
        if p.loss == "log_loss":
            metrics.roc_auc_score(y, chances[:, 1], **weighted)
        return metrics.accuracy_score(y, predicted, **weighted)

    def ours():
        found = jaxreg.evaluate(model, p.given, p.y, sample_weight=p.weight)
        return float(found["r2" if model.classes is None else "accuracy"])

    expected = scores()
    return Contest(
        ours, {"scikit-learn's metrics": scores}, lambda found: abs(found - expected), 1e-4
    )


def summary(p):
    return tables.inference(p.loss, p.X, p.y, lambda _: p.given)


LOSSES = ["squared_error", "log_loss", "softmax", "poisson"]
JOBS = [  # name, contest, losses, the most entries of X, the most columns
    *(("fit", fit, [loss], 2e7, 300) for loss in LOSSES),
    ("fit, lasso", functools.partial(fit, l1_ratio=1.0), LOSSES[:1], 1e7, 300),
    ("fit, degree 2", polynomial, LOSSES[:2], 1e6, 16),
    ("fit, 10 targets", fit, LOSSES[:1], 1e7, 100),
    ("fit, wide", fit, LOSSES[:2], 4e6, 20_000),
    ("adapter", adapter, LOSSES[:3], 5e6, 100),
    ("path", path, LOSSES[:2], 2e6, 100),
    ("cross_validate", cross_validate, LOSSES[:2], 1e6, 100),
    ("train", descent, LOSSES[:2], 4e6, 50),
    ("sweep", functools.partial(descent, rates=np.geomspace(0.003, 0.3, 8)), LOSSES[:2], 1e6, 50),
    ("predict", predict, LOSSES, 2e7, 100),
    ("evaluate", evaluate, LOSSES, 1e7, 100),
    ("summary", summary, ["squared_error", "log_loss", "poisson"], 3e6, 50),
]


def make(contest, loss, m, n, way, weighted, k, seed):
    X, Z = problems.features(m, n, seed=seed)
    if way == "sparse":
        X = Z = X * (np.random.default_rng(seed).random((m, n)) < max(0.05, 2 / n))
    X = X.astype(np.float32).astype(float) if way == "float32" else X
    weight = np.random.default_rng(seed).uniform(0.5, 2, m) if weighted else None
    found = contest(Problem(loss, X, problems.targets(loss, Z, seed, k), WAYS[way](X), weight))
    return found._replace(ours=jax.enable_x64(True)(found.ours)) if way == "JAX" else found


def register(seed, per_job=3):
    """The sizes of each job are spread over its range, one in each part of a logarithmic scale."""
    rng = np.random.default_rng(seed)
    ways = itertools.cycle(rng.permutation(list(WAYS)))
    for loss in LOSSES[:2]:
        label = f"fit: {loss}, 150 × 4, C order"
        case(GROUP, label, 1, make, fit, loss, 150, 4, "C order", False, None, seed)
    for (name, contest, losses, entries, columns), part in itertools.product(JOBS, range(per_job)):
        size = 2000 * (entries / 2000) ** ((part + rng.random()) / per_job)
        n = int(4 * (min(columns, (size / 20) ** 0.5) / 4) ** rng.random())
        m = int(size / n)
        if "wide" in name:
            m = int(np.clip(size**0.4, 30, 400))
            n = max(int(size / m), 4 * m)
        loss, way = rng.choice(losses), next(ways)
        weighted = rng.random() < 0.3 and name not in ("predict", "summary")
        label = f"{name}: {loss}, {m:,} × {n:,}, {way}{', weights' * weighted}"
        k = 10 if "targets" in name else None
        case(GROUP, label, 1, make, contest, str(loss), m, n, way, weighted, k, seed)
