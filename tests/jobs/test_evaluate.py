import jax
import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

import jaxreg
from tests.support import LOSSES, close, problem


def expected_scores(loss, output, y, w):
    if loss in ("squared_error", "poisson"):
        mean = np.exp(output) if loss == "poisson" else output
        return {
            "loss": metrics.mean_poisson_deviance(y, mean, sample_weight=w) / 2
            if loss == "poisson"
            else metrics.mean_squared_error(y, mean, sample_weight=w),
            "rmse": metrics.root_mean_squared_error(y, mean, sample_weight=w),
            "mae": metrics.mean_absolute_error(y, mean, sample_weight=w),
            "r2": metrics.r2_score(y, mean, sample_weight=w),
        }
    p = softmax(output, axis=1) if loss == "softmax" else np.c_[expit(-output), expit(output)]
    scores = {
        "loss": metrics.log_loss(y, p, sample_weight=w),
        "accuracy": metrics.accuracy_score(y, p.argmax(axis=1), sample_weight=w),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, p.argmax(axis=1), sample_weight=w),
    }
    return scores | (
        {"auc": metrics.roc_auc_score(y, output, sample_weight=w)} if loss == "log_loss" else {}
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("traced", [False, True])
def test_scores_equal_scikit_learns(loss, traced, x64):
    X, y = problem(loss, m=3000, n=2, units=False)
    X = X.round()  # so that scores tie
    weight = np.random.default_rng(0).integers(0, 4, len(X)) / 3
    model = jaxreg.fit(X, y, loss=loss, alpha=0.1)
    found = (jax.jit if traced else lambda f: f)(jaxreg.evaluate)(model, X, y, sample_weight=weight)
    expected = expected_scores(
        loss, (X[:, None] * model.coef.T).sum(axis=-1).squeeze() + model.intercept, y, weight
    )
    assert found.keys() == expected.keys()
    close([found[name] for name in expected], list(expected.values()))


def test_losses_of_targets_add_and_their_scores_average():
    X, y = problem()
    Y = np.c_[y, 1e9 + y**2]
    model = jaxreg.fit(X, Y)
    found, expected = (
        jaxreg.evaluate(model, X, Y),
        expected_scores("squared_error", jaxreg.predict(model, X), Y, None),
    )
    close(
        [found["loss"] / 2, found["rmse"], found["mae"], found["r2"]],
        list(expected.values()),
        rtol=1e-7,
    )


def test_r2_of_a_constant_target():
    model = jaxreg.fit([1, 2, 3], [0.1] * 3)
    assert jaxreg.evaluate(model, [1, 2, 3], [0.1] * 3)["r2"] == 1
    assert jaxreg.evaluate(model, [1, 2, 3], [0.2] * 3)["r2"] == 0


def test_a_stack_is_scored_model_by_model():
    x, y = [-1, 0, 1], [8, 10, 12]
    close(
        jaxreg.evaluate(jaxreg.path(x, y, alphas=[0, 1], standardize=False), x, y)["loss"],
        [0, 24 / 49],
    )
