import re

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxreg
from tests.support import LOSSES, close, problem

pytestmark = pytest.mark.usefixtures("x64")


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit])
def shard(request):
    mesh = jax.make_mesh((4,), ("rows",), (request.param,), devices=jax.devices("cpu"))
    return lambda values: jax.device_put(values, NamedSharding(mesh, PartitionSpec("rows")))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["concrete", "jit"])
def test_fit_and_predict(shard, loss, transform):
    (X, y), weight = problem(loss), np.arange(200.0) % 3
    options = {
        "loss": loss,
        "alpha": 0.01,
        "degree": 2,
        "classes": range(3) if loss == "softmax" else None,
    }

    def output(X, y, weight):
        return jaxreg.predict(jaxreg.fit(X, y, sample_weight=weight, **options), X, raw=True)

    found = transform(output)(*map(shard, (X, y, weight)))
    close(found, output(X, y, weight), atol=1e-9)
    assert [len(part.data) for part in found.addressable_shards] == [50] * 4


def test_other_jobs(shard):
    X, y = problem("log_loss")
    options = {"loss": "log_loss", "epochs": 3}
    for job in (
        lambda X, y: jaxreg.path(X, y, alphas=[0, 1]).coef,
        lambda X, y: jaxreg.cross_validate(X, y, alphas=[0, 1]).predictions,
        lambda X, y: jaxreg.evaluate(jaxreg.fit(X, y, loss="log_loss"), X, y)["auc"],
        lambda X, y: jaxreg.summary(jaxreg.fit(X, y), X, y).stderr,
        lambda X, y: jaxreg.train(X, y, validation=0.2, **options).history.coef,
        lambda X, y: jaxreg.train(X, y, validation=(X, y), batch_size=None, **options).history.coef,
        lambda X, y: jaxreg.sweep(X, y, learning_rate=[0.1, 0.2, 0.3, 0.4, 0.5], **options).loss,
        jax.jit(lambda X, y: jaxreg.train(X, y, **options).model.coef),
    ):
        close(job(shard(X), shard(y)), job(X, y), rtol=1e-8)


@pytest.mark.parametrize(
    "job",
    [
        lambda X, y: jaxreg.fit(X, y).coef,
        lambda X, y: jaxreg.fit(X, y, loss="log_loss").coef,
        lambda X, y: jaxreg.train(X, y, epochs=2).model.coef,
    ],
)
def test_rows_stay_where_they_are_under_jit(shard, job):
    program = jax.jit(job).lower(*map(shard, problem("log_loss", m=4000))).compile().as_text()
    exchanges = re.findall(
        r"= (.*) (?:all-gather|all-reduce|all-to-all|collective-permute)", program
    )
    sizes = [
        np.prod([int(n) for n in shape.split(",")])
        for e in exchanges
        for shape in re.findall(r"\[([\d,]+)\]", e)
    ]
    assert 0 < max(sizes) < 200


def test_a_bad_value_is_found(shard):
    X, y = problem()
    X[123, 1] = np.nan
    with pytest.raises(ValueError, match="row 23 of the shard that starts at row 100"):
        jaxreg.fit(shard(X), y)
