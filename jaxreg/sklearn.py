"""`jaxreg.fit` as scikit-learn estimators, for `Pipeline`, `GridSearchCV` and the like."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from jaxreg.inputs import labels, tables
from jaxreg.jobs.fit import fit
from jaxreg.jobs.predict import predict, predict_proba
from jaxreg.model.losses import LossLike

__all__ = ["Classifier", "Regressor"]


class _Estimator(BaseEstimator):
    def _fit(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> Self:
        options |= self.get_params(deep=False)
        self.model_ = fit(X, y, sample_weight=sample_weight, progress=False, **options)
        return self

    def _coefficients(self) -> np.ndarray:
        """scikit-learn pairs these with the columns, so indicators take their column's place."""
        schema, coef = self.model_.schema, self.model_.coef.T
        if not schema.categories or schema.degree > 1 or not hasattr(self, "feature_names_in_"):
            return coef
        place = {name: j for j, name in enumerate(self.feature_names_in_)}  # pyright: ignore
        owners = [*schema.variables, *(c.name for c in schema.categories for _ in c.indicated)]
        return coef[..., np.argsort([place[name] for name in owners], kind="stable")]

    def _features(self, X: Any, y: Any = "no_validation", fitting: bool = False) -> Any:
        """Tables pass as they are, since their text columns are features too."""
        if not fitting:
            check_is_fitted(self)
        elif isinstance(y, str):
            raise ValueError(f"y={y!r} names a column; an estimator takes the values, apart from X")
        if not tables.is_table(X):  # jaxreg finds NaN itself, without a pass for it
            X = check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=self)  # pyright: ignore[reportArgumentType]
        validate_data(self, X, y, reset=fitting, skip_check_array=True)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, _Estimator):
    """Regression with the arguments of `jaxreg.fit`. `model_` is the `jaxreg.Model`.

    >>> from jaxreg.sklearn import Regressor
    >>> Regressor(degree=2).fit([[0], [1], [2]], [0, 1, 4]).predict([[3]]).round(9)
    array([9.])
    """

    def __init__(
        self,
        *,
        loss: LossLike = "squared_error",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        degree: int = 1,
        standardize: bool = True,
        intercept: bool = True,
        categorical: Sequence[str] = (),
    ) -> None:
        self.loss = loss
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.degree = degree
        self.standardize = standardize
        self.intercept = intercept
        self.categorical = categorical

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.loss in ("log_loss", "softmax"):
            raise ValueError(f'loss="{self.loss}" predicts classes; use jaxreg.sklearn.Classifier')
        self._fit(self._features(X, y, fitting=True), y, sample_weight)
        self.coef_, self.intercept_ = self._coefficients(), self.model_.intercept[()]
        return self

    def predict(self, X: Any) -> np.ndarray:
        X = self._features(X)
        return predict(self.model_, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


class Classifier(ClassifierMixin, _Estimator):
    """Logistic regression for two classes and softmax for more, as `jaxreg.fit` does them.

    The small default `alpha` keeps the fit finite when the classes are separated.

    >>> from jaxreg.sklearn import Classifier
    >>> Classifier().fit([[0], [1], [2], [3]], ["a", "a", "b", "b"]).predict([[2.5]]).tolist()
    ['b']
    """

    def __init__(
        self,
        *,
        alpha: float = 1e-4,
        l1_ratio: float = 0.0,
        degree: int = 1,
        standardize: bool = True,
        intercept: bool = True,
        categorical: Sequence[str] = (),
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.degree = degree
        self.standardize = standardize
        self.intercept = intercept
        self.categorical = categorical

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X = self._features(X, y, fitting=True)
        tables.check_indexes(X, y=y)
        y = column_or_1d(y, warn=True)
        classes = labels.occurring(y, None)
        check_classification_targets(classes.repeat(3))  # it warns if most labels are distinct
        self._fit(X, y, sample_weight, loss="softmax" if len(classes) > 2 else "log_loss")
        self.classes_: Any = self.model_.classes
        self.coef_ = np.atleast_2d(self._coefficients())
        self.intercept_ = np.atleast_1d(self.model_.intercept)
        return self

    def predict(self, X: Any) -> np.ndarray:
        X = self._features(X)
        return predict(self.model_, X)

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._features(X)
        return predict_proba(self.model_, X)

    def decision_function(self, X: Any) -> np.ndarray:
        X = self._features(X)
        logits = predict(self.model_, X, raw=True)
        return logits[:, 1] - logits[:, 0] if logits.shape[1:] == (2,) else logits
