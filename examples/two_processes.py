"""One fit on two processes, each of which reads only its own rows.

Run it with no arguments: it starts both on this machine.
"""

import socket
import subprocess
import sys

import jax
import numpy as np

import jaxreg

if len(sys.argv) == 1:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    processes = [subprocess.Popen([sys.executable, __file__, address, index]) for index in "01"]
    sys.exit(any([process.wait() for process in processes]))

address, index = sys.argv[1], int(sys.argv[2])
jax.config.update("jax_platforms", "cpu")  # two processes cannot share one accelerator
jax.distributed.initialize(
    address, 2, index, coordinator_bind_address=address, cluster_detection_method="deactivate"
)


def my_rows():
    rng = np.random.default_rng(index)
    for _ in range(10):
        X = rng.normal(size=(10_000, 3))
        yield X, X @ [1, 2, 3] + rng.normal(size=10_000)


model = jaxreg.fit(jaxreg.stream(my_rows))
print(f"process {index}: {model.coef}")
