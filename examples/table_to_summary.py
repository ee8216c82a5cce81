"""From a table with a text column to standard errors and a saved model."""

from sklearn.datasets import load_iris

import jaxreg

iris = load_iris(as_frame=True)
flowers = iris.data.assign(species=iris.target_names[iris.target])

model = jaxreg.fit(flowers, "petal width (cm)")
print(jaxreg.summary(model, flowers, "petal width (cm)"))

jaxreg.save(model, "petals.jaxreg")
print(jaxreg.predict(jaxreg.load("petals.jaxreg"), flowers.tail(3)))
