"""Every loss through every solver, with and without `jit`, against another library."""

import chex
import numpy as np
import pytest
from absl.testing import parameterized

import jaxreg
from tests.support import LOSSES, close, problem, reference_output

SHAPES = {  # what each one makes `fit` choose
    "normal equation or Newton": (200, 4, 0.0, 0.0),
    "ridge": (200, 4, 0.1, 0.0),
    "lasso": (200, 6, 0.05, 1.0),
    "elastic net": (200, 6, 0.1, 0.5),
    "dual": (30, 150, 0.5, 0.0),
}


@pytest.mark.usefixtures("x64")
class ContractTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    @parameterized.product(loss=LOSSES, shape=list(SHAPES))
    def test_agrees_with_its_peer(self, loss, shape):
        m, n, alpha, l1_ratio = SHAPES[shape]
        X, y = problem(loss, m, n)
        weight = np.random.default_rng(1).uniform(0, 2, m) * (np.arange(m) % 7 > 0)
        options = {
            "loss": loss,
            "l1_ratio": l1_ratio,
            "classes": range(3) if loss == "softmax" else None,
        }

        @self.variant
        def output(X, y, weight):
            return jaxreg.predict(
                jaxreg.fit(X, y, alpha=alpha, sample_weight=weight, **options), X, raw=True
            )

        found, expected = (
            output(X, y, weight),
            reference_output(loss, X, y, alpha, l1_ratio, weight),
        )
        if loss == "softmax":
            found, expected = (v - v.mean(axis=1, keepdims=True) for v in (found, expected))
        close(found, expected, atol=1e-7)
