"""Figures that need a process of their own: start-up, compilations, memory and streams."""

import itertools
import json
import subprocess
import sys
import tempfile
import time
import timeit
from collections import Counter

import numpy as np

GROUP = "Start-up, memory and streams"
SMALL = (
    "import numpy as np; X = np.random.default_rng(0).normal(size=(1000, 10)); "
    "y = X.sum(1) + X[::-1, 0]"
)
FIRST_CALLS = {
    "fit": "jaxreg.fit(X, y)",
    "fit, log_loss": "jaxreg.fit(X, y > 0, loss='log_loss')",
    "train": "jaxreg.train(X, y)",
    "sweep": "jaxreg.sweep(X, y, learning_rate=[0.01, 0.1])",
    "path": "jaxreg.path(X, y, alphas=[0.1, 1])",
    "cross_validate": "jaxreg.cross_validate(X, y)",
    "fit and predict": "jaxreg.predict(jaxreg.fit(X, y), X)",
    "fit and evaluate": "jaxreg.evaluate(jaxreg.fit(X, y), X, y)",
    "fit and summary": "jaxreg.summary(jaxreg.fit(X, y), X, y)",
}


def python(code):
    """The seconds that a fresh process took, and what it printed."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True
    )
    return time.perf_counter() - start, json.loads(done.stdout or "null")


def apart(function, *arguments):
    call = f"resources.{function.__name__}(*{arguments!r})"
    return python(f"import json; from benchmarks import resources; print(json.dumps({call}))")[1]


def first_call(code, setup=""):
    timing = f"start = time.perf_counter(); {code}; print(time.perf_counter() - start)"
    return min(python(f"import time, jax, jaxreg; {setup}{SMALL}; {timing}")[1] for _ in range(2))


def peak_bytes():
    with open("/proc/self/status") as status:  # unlike ru_maxrss, it is not inherited
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def compilations():
    import jax

    import jaxreg

    counts, rng = Counter(), np.random.default_rng(0)

    def listen(event, _, **details):
        counts[details.get("fun_name")] += event.endswith("backend_compile_duration")

    jax.monitoring.register_event_duration_secs_listener(listen)
    most = 0
    for job in (
        jaxreg.fit,
        lambda X, y: jaxreg.fit(X, y > 0, loss="log_loss"),
        lambda X, y: jaxreg.train(X, y, epochs=1),
    ):
        counts.clear()
        for m in np.geomspace(1000, 100_000, 50).astype(int):
            job(rng.normal(size=(m, 10)), rng.normal(size=m))
        most = max(most, *counts.values())
    return most


def extra_memory(job):
    """As a share of X, and after a small call has loaded the compiler."""
    import jaxreg

    rng, options = np.random.default_rng(0), {"epochs": 1} if job == "train" else {}
    X, y = rng.normal(size=(10**6, 100)), rng.normal(size=10**6)
    getattr(jaxreg, job)(X[:500], y[:500], **options)
    before = peak_bytes()
    getattr(jaxreg, job)(X, y, **options)
    return (peak_bytes() - before) / X.nbytes


def chunks(rows, size=100_000):
    """Ten chunks in turn, which cost nothing to produce and do not fit in a cache."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10 * size, 20))
    y = X @ rng.normal(size=20) + rng.normal(size=len(X))
    parts = [*zip(np.split(X, 10), np.split(y, 10), strict=True)]
    return X, y, lambda: itertools.islice(itertools.cycle(parts), rows // size)


def streamed(rows):
    """Seconds, peak bytes, and the rows per second of a fit in memory."""
    import jaxreg
    from benchmarks.harness import best, timed

    X, y, make_chunks = chunks(rows)
    jaxreg.fit(jaxreg.stream(lambda: [(X, y)]))
    seconds, model = timed(lambda: jaxreg.fit(jaxreg.stream(make_chunks)))
    np.testing.assert_allclose(model.coef, jaxreg.fit(X, y).coef, rtol=1e-9)
    return seconds, peak_bytes(), len(X) / best(lambda: jaxreg.fit(X, y))


def partial_fit_seconds(rows):
    from sklearn.linear_model import SGDRegressor

    make_chunks, peer, start = chunks(rows)[2], SGDRegressor(), time.perf_counter()
    for X, y in make_chunks():
        peer.partial_fit(X, y)
    return time.perf_counter() - start


def one_row():
    """Microseconds for `predict`, for scikit-learn's, and for the least that a JAX call does."""
    import jax
    from sklearn.linear_model import Ridge

    import jaxreg

    X, y, _ = chunks(0, size=100)
    model, peer, row, least = jaxreg.fit(X, y), Ridge().fit(X, y), X[:1], jax.jit(lambda x: -x)
    calls = (
        lambda: jaxreg.predict(model, row),
        lambda: peer.predict(row),
        lambda: np.asarray(least(row)),
    )
    return [1e3 * min(timeit.repeat(call, number=1000, repeat=20)) for call in calls]


def figures():
    """Rows of what, measured and target."""
    ours, peer = (
        min(python(f"{SMALL}; {code}")[0] for _ in range(3))
        for code in (
            "import jaxreg; jaxreg.fit(X, y)",
            "from sklearn.linear_model import Ridge; Ridge().fit(X, y)",
        )
    )
    yield (
        "a whole process that fits 1,000 × 10",
        f"{ours:.2f} s; scikit-learn {peer:.2f} s",
        "twice scikit-learn's",
    )
    yield (
        "of that, `import jaxreg`",
        f"{python('import time; t = time.time(); import jaxreg; print(time.time() - t)')[1]:.2f} s",
        "",
    )
    with tempfile.TemporaryDirectory() as folder:
        cache = f"jax.config.update('jax_compilation_cache_dir', {folder!r}); "
        cache += "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0); "
        for name, code in FIRST_CALLS.items():
            target = (
                "1.5 s" if name == "train" else "0.7 s" if name in ("fit", "fit, log_loss") else ""
            )
            yield (
                f"first call: {name}",
                f"{first_call(code):.2f} s; from the cache {first_call(code, cache):.2f} s",
                target,
            )
    template = "{:.0f} µs; scikit-learn {:.0f} µs; one JAX call {:.0f} µs"
    yield "`predict` on one row", template.format(*apart(one_row)), "twice one JAX call"
    yield "compilations of one program over 50 row counts", apart(compilations), 8
    yield (
        "memory of `fit` beyond X, 1,000,000 × 100",
        f"{apart(extra_memory, 'fit'):.0%} of X",
        "25%",
    )
    yield (
        "memory of `train` beyond X, 1,000,000 × 100",
        f"{apart(extra_memory, 'train'):.0%} of X",
        "one copy",
    )
    small, (seconds, peak, in_memory) = apart(streamed, 10**7), apart(streamed, 10**8)
    yield "stream of 10,000,000 × 20", f"{small[0]:.2f} s, peak {small[1] / 1e6:.0f} MB", ""
    yield "stream of 100,000,000 × 20", f"{seconds:.2f} s, peak {peak / 1e6:.0f} MB", "1,000 MB"
    yield (
        "its rows per second, against a fit in memory",
        f"{10**8 / seconds / in_memory:.2f}×",
        "0.5×",
    )
    ratio = 10 * apart(partial_fit_seconds, 10**7) / seconds
    yield "its speed, against an epoch of `SGDRegressor.partial_fit`", f"{ratio:.1f}×", "3×"
