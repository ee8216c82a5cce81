"""Fit a folder of Parquet files, with one file in memory at a time."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import jaxreg

with tempfile.TemporaryDirectory() as folder:
    rng = np.random.default_rng(0)
    for month in range(12):
        trips = pd.DataFrame(
            {"km": rng.gamma(2, 3, 50_000), "zone": rng.choice(["city", "airport"], 50_000)}
        )
        trips["fare"] = 3 + 1.8 * trips.km + 5 * (trips.zone == "airport") + rng.normal(size=50_000)
        trips.to_parquet(Path(folder, f"{month:02}.parquet"))

    def chunks():
        for path in sorted(Path(folder).glob("*.parquet")):
            yield pd.read_parquet(path), "fare"

    data = jaxreg.stream(chunks)
    print(jaxreg.summary(jaxreg.fit(data), data))
