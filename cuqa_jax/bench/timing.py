"""Medians of repeated work."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

_REPEATS, _ENOUGH_SECONDS = 5, 12.0


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_of(runs: Iterable[float]) -> dict[str, Any]:
    """Takes the first of `runs` apart, and then up to five more, but none once they have taken 12 s."""
    taken: list[float] = []
    for run in runs:
        taken.append(run)
        if len(taken) > _REPEATS or sum(taken[1:]) >= _ENOUGH_SECONDS:
            break
    first, *rest = taken
    return {"seconds": round(statistics.median(rest), 4), "runs": len(rest), "first_seconds": round(first, 2)}


def median(work: Callable[[], object]) -> dict[str, Any]:
    """The first call, which loads and compiles, is shown apart."""
    return median_of(seconds(work) for _ in range(_REPEATS + 1))
