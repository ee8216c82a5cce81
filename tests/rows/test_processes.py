"""Two real processes on loopback. This file is also the program that each one runs."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from jax.sharding import NamedSharding, PartitionSpec

import jaxreg
from jaxreg.rows import resident
from tests.support import close, problem


def test_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"JAX_PLATFORMS": "cpu"}}
    command = [sys.executable, "-m", "tests.rows.test_processes", address]
    workers = [subprocess.Popen([*command, str(index)], **options) for index in range(2)]
    try:
        assert [worker.wait(timeout=300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()


def check_global_arrays(index):
    X, y = problem("log_loss")
    sharding = NamedSharding(jax.make_mesh((4,), ("rows",)), PartitionSpec("rows"))

    def shard(values):
        return jax.make_array_from_process_local_data(sharding, values[100 * index :][:100])

    for job in (
        lambda X, y: jaxreg.fit(X, y, degree=2).coef,
        lambda X, y: jaxreg.path(X, y, loss="log_loss", alphas=[0, 1]).coef,
        lambda X, y: jaxreg.cross_validate(X, y, alphas=[0, 1]).fold_loss,
        lambda X, y: jaxreg.train(X, y, loss="log_loss", epochs=3).history.coef,
        lambda X, y: jaxreg.evaluate(jaxreg.fit(X, y, loss="log_loss"), X, y)["auc"],
        jax.jit(lambda X, y: jaxreg.fit(X, y).coef),
    ):
        close(job(shard(X), shard(y)), job(X, y), rtol=1e-8)
    predicted = jaxreg.predict(jaxreg.fit(shard(X), shard(y)), shard(X))
    close(predicted.addressable_data(0), jaxreg.predict(jaxreg.fit(X, y), X)[100 * index :][:50])

    X[150, 0] = np.nan
    with pytest.raises(ValueError, match="missing value"):
        jaxreg.fit(shard(X), shard(y))


def check_streams(index):
    X, y = problem("softmax")
    table = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "kind": ["a"] * 60 + ["b", "c"] * 70})

    def own(X, y, cut=60):
        rows = slice(cut, None) if index else slice(cut)
        return jaxreg.stream(lambda: [(X[rows], y[rows])])

    for cut in (60, 0):
        close(
            jaxreg.fit(own(table, y, cut), loss="softmax").coef,
            jaxreg.fit(table, y, loss="softmax").coef,
            atol=1e-8,
        )
    close(
        jaxreg.cross_validate(own(X, y), alphas=[0, 1]).loss,
        jaxreg.cross_validate(X, y, alphas=[0, 1]).loss,
    )
    model = jaxreg.fit(own(X, y))
    close(jaxreg.summary(model, own(X, y)).stderr, jaxreg.summary(model, X, y).stderr)
    resident.BUFFER_ENTRIES = 400
    trained = jaxreg.train(own(X, y), epochs=30, batch_size=8).model
    close(jaxreg.evaluate(trained, X, y)["r2"], jaxreg.evaluate(model, X, y)["r2"], atol=0.005)

    def broken():
        yield X, y
        if index:
            raise OSError("disk gone")

    with pytest.raises((OSError, ValueError), match="disk gone"):
        jaxreg.fit(jaxreg.stream(broken))
    with pytest.raises(ValueError, match="row 140 of chunk 0"):
        jaxreg.train(own(np.r_[X, [[np.inf] * 4]], np.r_[y, 0]))
    with pytest.raises(ValueError, match="features"):
        jaxreg.fit(own(X[:, : 3 + index], y))
    close(jaxreg.fit(own(X, y)).coef, jaxreg.fit(X, y).coef)


if __name__ == "__main__":
    address, index = sys.argv[1], int(sys.argv[2])
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_enable_x64", True)
    jax.distributed.initialize(
        address, 2, index, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    check_global_arrays(index)
    check_streams(index)
