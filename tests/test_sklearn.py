import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxreg.sklearn import Classifier, Regressor
from tests.support import close, problem


@parametrize_with_checks([Regressor(), Classifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("loss", ["log_loss", "softmax"])
def test_classifier_agrees_with_logistic_regression(loss):
    X, y = problem(loss)
    peer = LogisticRegression(alpha=200 * 1e-4, solver="newton-cholesky", tol=1e-12)
    found, expected = (
        make_pipeline(StandardScaler(), last).fit(X, y) for last in (Classifier(), peer)
    )
    close(found.predict_proba(X), expected.predict_proba(X), atol=1e-8)
    close(found[-1].coef_, expected[-1].coef_, atol=1e-7)


def test_grid_search_on_a_table_and_joblib(tmp_path):
    x, group = np.linspace(-1, 1, 60), np.array([*"abc"] * 20)
    table, y = pd.DataFrame({"x": x, "group": group}), x**2 + (group == "b")
    search = GridSearchCV(Regressor(), {"degree": [1, 2]}, cv=3).fit(table, y)
    joblib.dump(search, tmp_path / "search")
    assert search.best_params_ == {"degree": 2}
    close(joblib.load(tmp_path / "search").predict(table), y)


def test_coefficients_follow_the_columns():
    table = pd.DataFrame({"kind": list("abab"), "x": [0, 1, 3, 7]})
    close(Regressor().fit(table, 5 * table.x + 2 * (table.kind == "b")).coef_, [2, 5])
    with pytest.raises(ValueError, match="names a column"):
        Regressor().fit(table, "x")
