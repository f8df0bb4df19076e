"""Keeps the weights of the epoch that scores best on development samples."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from cuqa_jax import sharding
from cuqa_jax.training import loop

# From weights to their merit, followed by any other figures to keep for the curve.
Measure = Callable[[Any], Sequence[float]]


def _on_host(weights: Any) -> Any:
    return jax.tree.map(lambda weight: np.array(sharding.fetch(weight)), weights)


class Selecting:
    """A course that follows another, whose state counts its `epoch`, and measures `every` few epochs."""

    def __init__(self, course: loop.Course, start: Any, measure: Measure, epochs: int, every: int) -> None:
        self._course, self._measure, self._every = course, measure, every
        first = measure(start)
        self._curve = np.vstack([first, np.full((epochs, len(first)), np.nan)])
        self._best = _on_host(start)

    @property
    def state(self) -> Any:
        return self._course.state, self._curve, self._best

    @state.setter
    def state(self, state: Any) -> None:
        self._course.state, self._curve, self._best = state

    def batches(self) -> Iterable[loop.Batch]:
        return self._course.batches()

    def review(self, trainable: Any, outputs: list[Any]) -> bool:
        before = int(self._course.state["epoch"])
        over, epoch = self._course.review(trainable, outputs), int(self._course.state["epoch"])
        if epoch > before and (over or epoch % self._every == 0):
            self._curve[epoch] = self._measure(trainable)
            if self.best_epoch == epoch:
                self._best = _on_host(trainable)
        return over

    @property
    def best(self) -> Any:
        return self._best

    @property
    def best_epoch(self) -> int:
        """The latest of the best. The untrained weights never count."""
        return len(self._curve) - 1 - int(np.nanargmax(self._curve[:0:-1, 0]))

    @property
    def curve(self) -> dict[int, list[float]]:
        return {epoch: row.tolist() for epoch, row in enumerate(self._curve) if not np.isnan(row[0])}
