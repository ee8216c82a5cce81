"""A regression and a classifier on real data, scored on rows that they have not seen."""

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import train_test_split

import jaxreg

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = jaxreg.fit(X_train, y_train)
print(model)
print(f"held-out R²: {jaxreg.evaluate(model, X_test, y_test)['r2']:.3f}\n")

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = jaxreg.fit(X_train, y_train, loss="log_loss", alpha=0.01)
scores = jaxreg.evaluate(model, X_test, y_test)
print(f"breast cancer, held-out accuracy: {scores['accuracy']:.3f}, AUC: {scores['auc']:.3f}")
