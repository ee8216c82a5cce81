import os
from pathlib import Path

import jax
import matplotlib
import numpy as np
import optax
import pytest
from hypothesis import settings

import jaxreg

# Nearly all the time of the tests is compiling, which these flags cut to a third.
QUICK = "--xla_backend_optimization_level=0 --xla_gpu_autotune_level=0"
os.environ.setdefault("XLA_FLAGS", QUICK)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers share a GPU
matplotlib.use("Agg")
jax.config.update("jax_num_cpu_devices", 4)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_folder():
    if "JAXREG_DATA" not in os.environ:
        pytest.skip("set JAXREG_DATA to the folder of reference data")
    return Path(os.environ["JAXREG_DATA"])


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True, scope="module")
def release_programs():
    """Each compiled program maps memory, and a process may map only so many regions."""
    yield
    jax.clear_caches()


@pytest.fixture(autouse=True)
def docstring_examples(request, doctest_namespace):
    """The names that the examples in docstrings use, and a folder for the files they write."""
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(jax=jax, jaxreg=jaxreg, np=np, optax=optax)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
