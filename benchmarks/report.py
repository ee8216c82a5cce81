"""Results as Markdown tables, and the chart of the headline ratios."""

import os
import platform
import statistics
from importlib.metadata import version
from pathlib import Path

import jax
import matplotlib.pyplot as plt

from benchmarks import broad, resources

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- Below this line, `python -m benchmarks --write` writes everything. -->"
HEADINGS = ("work", "jaxreg, ms", "first call, s", "fastest peer", "peer, ms", "ratio", "target")


def line(cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def row(result):
    ratio = f"{result.ratio:.2f}×" if result.ratio < 10 else f"{result.ratio:.0f}×"
    target = f"{result.target:.2g}×" + ", **missed**" * (result.ratio < result.target)
    times = (
        f"{1e3 * t:,.{0 if t > 0.1 else 1 if t > 0.002 else 2}f}"
        for t in (result.warm, result.peer_time)
    )
    return line(
        [result.name, next(times), f"{result.first:.2f}", result.peer, next(times), ratio, target]
    )


def hardware():
    cpu, info = platform.processor(), Path("/proc/cpuinfo")
    if info.exists():
        cpu = next(
            (x.split(": ")[1] for x in info.read_text().splitlines() if "model name" in x), cpu
        )
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("jax", "scikit-learn", "glum", "statsmodels")
    )
    device = jax.devices()[0].device_kind
    software = f"Python {platform.python_version()}, {libraries}"
    return f"{cpu}, {os.cpu_count()} cores; JAX device: {device}. {software}."


def summary(results):
    ratios = [result.ratio for result in results]
    return (
        f"Geometric mean {statistics.geometric_mean(ratios):.2f}× (target 3×). "
        f"A peer is faster in {sum(ratio < 1 for ratio in ratios)} of {len(ratios)} cases."
    )


def write(results, figures, seed):
    parts = [f"Measured on: {hardware()}"]
    for group in dict.fromkeys(result.group for result in results):
        members = [result for result in results if result.group == group]
        parts.append(f"## {group}")
        if group == broad.GROUP:
            members.sort(key=lambda result: result.ratio)
            parts.append(f"Seed {seed}, the worst first. {summary(members)}")
        parts.append("\n".join([line(HEADINGS), line(["---"] * len(HEADINGS)), *map(row, members)]))
    table = [("what", "measured", "target"), ["---"] * 3, *figures]
    parts += [f"## {resources.GROUP}", "\n".join(map(line, table))]
    page = DOCS / "benchmarks.md"
    page.write_text("\n\n".join([page.read_text().split(MARK)[0] + MARK, *parts]) + "\n")
    chart([r for r in results if r.target > 1 and "mixed units" not in r.name][::-1])


def chart(results):
    figure, ax = plt.subplots(figsize=(8, 0.24 * len(results) + 0.8), layout="constrained")
    names = [f"cross-validation: {r.name}" if "Cross" in r.group else r.name for r in results]
    ratios = [result.ratio for result in results]
    bars = ax.barh(
        names, [r - 1 for r in ratios], left=1, color=["C0" if r >= 1 else "C3" for r in ratios]
    )
    ax.bar_label(bars, [f"{ratio:.1f}×" for ratio in ratios], padding=3, fontsize=8)
    ax.axvline(1, color="0.2", linewidth=1)
    ax.set(
        xscale="log",
        xlabel="times faster than the fastest peer, warm",
        xlim=(min(*ratios, 1) / 1.8, max(ratios) * 2.2),
    )
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.margins(y=0.01)
    ax.tick_params(labelsize=8)
    figure.savefig(DOCS / "figures" / "benchmarks.png", dpi=110)
