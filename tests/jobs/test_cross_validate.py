import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit

import jaxreg
from tests.support import LOSSES, close, problem


def assert_folds_are_plain_fits(X, y, folds, alphas, weight=None, rtol=1e-7, **options):
    cv = jaxreg.cross_validate(X, y, folds=folds, alphas=alphas, sample_weight=weight, **options)
    weight = np.ones(len(y)) if weight is None else weight
    predict = jaxreg.predict if cv.model.classes is None else jaxreg.predict_proba
    for fold in range(folds.max() + 1):
        train, test = folds != fold, folds == fold
        models = jaxreg.path(
            X[train], y[train], alphas=alphas, sample_weight=weight[train], **options
        )
        scores = jaxreg.evaluate(models, X[test], y[test], sample_weight=weight[test])
        close(cv.fold_loss[fold], scores["loss"], rtol=rtol)
        close(
            cv.predictions[test],
            predict(models[int(cv.loss.argmin())], X[test]),
            rtol=rtol,
            atol=1e-7,
        )
    close(cv.loss, np.average(cv.fold_loss, axis=0, weights=np.bincount(folds, weight)))
    close(
        cv.model.coef,
        jaxreg.fit(X, y, alpha=cv.alpha, sample_weight=weight, **options).coef,
        rtol=rtol,
    )


@pytest.mark.parametrize("loss", [*LOSSES, optax.huber_loss])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}, {"degree": 2}])
def test_each_fold_is_a_plain_fit(loss, options):
    X, y = problem(loss if loss in LOSSES else "squared_error")
    assert_folds_are_plain_fits(
        X, y, np.arange(200) % 3, [0.1, 0.001], np.arange(200) % 4, loss=loss, **options
    )


def test_awkward_folds():
    X, y = problem()
    folds = np.arange(200) // 100 + (np.arange(200) > 180)
    outlier = X.copy()
    outlier[3, 1] = 1e9
    assert_folds_are_plain_fits(outlier, y, folds, [0, 0.1])
    assert_folds_are_plain_fits(np.c_[X, 0.1 + (folds > 0)], y, np.minimum(folds, 1), [0, 0.1])
    assert_folds_are_plain_fits(np.c_[X, X[:, 0]], np.c_[y, -y], folds, [0, 1e-9])
    assert_folds_are_plain_fits(*problem(m=30, n=150), np.arange(30) % 3, [0.1, 1])


def test_leave_one_out_by_hand():
    cv = jaxreg.cross_validate([0, 1, 2, 3], [0, 1, 1, 4], folds="loo", alphas=[0])
    close(cv.loss, [2.2335601], rtol=1e-7)
    close(cv.predictions, [-1, 6 / 7, 18 / 7, 5 / 3])


@pytest.mark.parametrize("shape", [(200, 4), (30, 150)])
def test_leave_one_out_agrees_with_scikit_learn(shape):
    X, y = problem(m=shape[0], n=shape[1], units=False)
    alphas = np.array([1e-3, 0.1, 10])
    cv = jaxreg.cross_validate(X, y, folds="loo", alphas=alphas, standardize=False)
    peer = RidgeCV(alphas * len(y) / 2, store_cv_results=True).fit(X, y)
    close(cv.fold_loss, peer.cv_results_, rtol=1e-7)
    close(cv.model.coef, peer.coef_, rtol=1e-7)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_leave_one_out_equals_refits(loss):
    X, y = problem(loss, m=25)
    options = {"loss": loss, "alphas": 0, "sample_weight": 1 + np.arange(25) % 3}
    closed, refits = (
        jaxreg.cross_validate(X, y, folds=f, **options) for f in ("loo", np.arange(25))
    )
    close(closed.fold_loss, refits.fold_loss, rtol=1e-7)
    close(closed.loss, refits.loss, rtol=1e-7)


def test_pairs_of_indices():
    X, y = problem()
    plain = jaxreg.cross_validate(X, y, folds=np.array([*"abcd"]).repeat(50), alphas=[0, 1])
    close(
        jaxreg.cross_validate(X, y, folds=KFold(4).split(X), alphas=[0, 1]).fold_loss,
        plain.fold_loss,
    )
    forward = jaxreg.cross_validate(X, y, folds=TimeSeriesSplit(3).split(X), alphas=0)
    assert np.isnan(forward.predictions[:50]).all()
    close(forward.predictions[50:100], jaxreg.predict(jaxreg.fit(X[:50], y[:50]), X[50:100]))
    twice = jaxreg.cross_validate(
        X, y, folds=RepeatedKFold(n_repeats=2, random_state=0).split(X), alphas=0
    )
    close(twice.predictions, plain.predictions, atol=0.5)


def test_a_count_is_shuffled_and_stratified():
    x, y = np.zeros(100), np.arange(100) < 10
    close(jaxreg.cross_validate(x, y, loss="log_loss", alphas=0).predictions, [[0.9, 0.1]] * 100)
    one, other = (
        jaxreg.cross_validate(*problem(), alphas=0, key=jax.random.key(k)) for k in (0, 1)
    )
    assert one.loss != other.loss
    assert one.loss == jaxreg.cross_validate(*problem(), alphas=0).loss


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"standardize": False}])
def test_the_derived_grid_holds_the_best(loss, options):
    X, y = problem(loss, m=120, n=10)
    derived = jaxreg.cross_validate(X, y, loss=loss, **options)
    wide = jaxreg.cross_validate(X, y, loss=loss, alphas=np.geomspace(1e-9, 1e9, 19), **options)
    assert derived.loss.min() <= wide.loss.min() * 1.003


def test_a_failed_fold_scores_inf():
    x, y = np.arange(12), np.array([0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1])
    cv = jaxreg.cross_validate(x, y, loss="log_loss", alphas=[0, 0.1], folds=x % 3)
    assert (cv.loss[0], cv.alpha, np.isfinite(cv.fold_loss[1, 0])) == (np.inf, 0.1, True)


def test_tables_and_jax_arrays():
    X, y = problem()
    expected = jaxreg.cross_validate(X, y, alphas=[0.01, 1])
    found = jaxreg.cross_validate(jnp.asarray(X), y, alphas=[0.01, 1])
    assert isinstance(found.predictions, jax.Array)
    close(found.predictions, expected.predictions, atol=1e-4)
    table = pd.DataFrame({"x": X[:, 0], "group": np.array([*"abcd"]).repeat(50), "y": y})
    assert_folds_are_plain_fits(table.drop(columns="y"), y, np.arange(200) % 3, [0.1])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"folds": 201}, "folds=201.*200 rows"),
        ({"folds": 1}, "folds"),
        ({"folds": "all"}, "folds"),
        ({"folds": np.arange(5)}, "200 rows"),
        ({"folds": np.zeros(200)}, "one fold"),
        ({"folds": KFold()}, "split"),
        ({"folds": [([0, 1, 2], [2, 3])]}, "row 2"),
        ({"folds": [([0, 1, 2], [300])]}, "0 to 199"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"alphas": []}, "alphas"),
        (
            {"folds": problem("softmax")[1] == 2, "loss": "softmax"},
            "fold 0 has no training row of class 0",
        ),
    ],
)
def test_impossible_arguments(options, words):
    with pytest.raises(ValueError, match=words):
        jaxreg.cross_validate(*problem("softmax"), **options)


@pytest.mark.parametrize("noise", [1, 1e-2, 1e-7])
def test_the_loss_of_a_close_fit_does_not_cancel(noise):
    X, y = problem(units=False)
    y = X.sum(axis=1) + noise * y[::-1]
    cv = jaxreg.cross_validate(X, y, alphas=0)
    close(cv.loss, np.mean((cv.predictions - y) ** 2), rtol=1e-7, atol=0)


def test_an_endless_splitter_is_refused():
    with pytest.raises(ValueError, match="limit of 5,000"):
        jaxreg.cross_validate([0, 1, 2], [0, 1, 2], folds=itertools.repeat(([0, 1], [2])))


def test_the_grid_widens_to_hold_the_best():
    X, y = problem(units=False)
    X[0, 0] = 1e7
    wide = jaxreg.cross_validate(X, y, alphas=np.geomspace(1e-9, 1e9, 55))
    assert jaxreg.cross_validate(X, y).loss.min() < 1.02 * wide.loss.min()
