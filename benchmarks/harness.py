"""Time both sides of a contest at equal accuracy."""

import time
from collections.abc import Callable
from typing import NamedTuple

import jax

CASES = []
TOLERANCES = [10.0**-power for power in range(3, 13)]


class Contest(NamedTuple):
    """`error` takes either side's result, and must be at most `allowed` for it to count.

    A peer is a function, or a list of them from the loosest tolerance to the tightest.
    `peer_share` is the part of the work that a peer does, where it would take too long in full.
    """

    ours: Callable
    peers: dict
    error: Callable
    allowed: float = 1e-8
    peer_share: float = 1.0


class Result(NamedTuple):
    group: str
    name: str
    target: float
    warm: float
    first: float
    peer: str
    peer_time: float

    @property
    def ratio(self):
        return self.peer_time / self.warm


def case(group, name, target, make, *arguments, **options):
    CASES.append((group, name, target, lambda: make(*arguments, **options)))


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def best(function, budget=0.6):
    """The best of at least three calls, or of two long ones."""
    time.sleep(0.15)  # lets the other side's threads stop spinning
    times = []
    while len(times) < (2 if sum(times) > 3 else 3) or (sum(times) < budget and len(times) < 300):
        times.append(timed(function)[0])
    return min(times)


def run(group, name, target, make):
    contest = make()
    jax.clear_caches()
    first, result = timed(contest.ours)
    if not (error := contest.error(result)) <= contest.allowed:
        raise AssertionError(f"{name}: jaxreg's error is {error:.3g}, above {contest.allowed:g}")
    warm, times = best(contest.ours), {}
    for peer, attempts in contest.peers.items():
        for attempt in attempts if isinstance(attempts, list) else [attempts]:
            took, result = timed(attempt)
            hopeless = took > 0.2 and took > 3 * min(times.values(), default=float("inf"))
            if not hopeless and contest.error(result) <= contest.allowed:
                times[peer] = took if took > 5 else min(took, best(attempt))
            if hopeless or peer in times:
                break
    if not times:
        raise AssertionError(f"{name}: no peer reached the accuracy")
    fastest = min(times, key=times.get)
    return Result(group, name, target, warm, first, fastest, times[fastest] / contest.peer_share)
