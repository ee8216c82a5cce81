"""The sigmoid of one feature, and the decision boundary of two."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

import jaxreg

iris = load_iris(as_frame=True)
species = iris.target.map({0: "other", 1: "other", 2: "virginica"})

_, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for ax, columns in zip(
    axes, (["petal width (cm)"], ["petal length (cm)", "petal width (cm)"]), strict=True
):
    model = jaxreg.fit(iris.data[columns], species, loss="log_loss")
    jaxreg.plot.fit(model, iris.data, species, ax=ax)
plt.savefig("logistic.png")
