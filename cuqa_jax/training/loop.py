"""The one training loop. It knows no method: a method supplies a loss, an optimiser and a course."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import jax
import optax

from cuqa_jax.training.snapshots import Snapshots

# (trainable, frozen, batch) -> (loss, anything that the course wants to see)
Loss = Callable[[Any, Any, Any], tuple[jax.Array, Any]]


class Course(Protocol):
    """Decides what to train on, a round at a time, and when to stop."""

    state: Any
    """A pytree of NumPy arrays. Restoring it continues the course exactly."""

    def batches(self) -> Iterable[tuple[Any, float]]:
        """The next round's batches, each with a factor on the optimiser's update."""

    def review(self, trainable: Any, outputs: list[Any]) -> bool:
        """Scores a finished round from its loss outputs, and says whether training is over."""


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=(2, 3))
def step(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    trainable: Any,
    moments: Any,
    frozen: Any,
    batch: Any,
    rate: float,
) -> tuple[Any, Any, Any]:
    gradients, output = jax.grad(loss, has_aux=True)(trainable, frozen, batch)
    updates, moments = optimizer.update(gradients, moments, trainable)
    return optax.apply_updates(trainable, optax.tree.scale(rate, updates)), moments, output


def train(
    trainable: Any,
    frozen: Any,
    loss: Loss,
    optimizer: optax.GradientTransformation,
    course: Course,
    snapshots: Snapshots | None = None,
) -> Any:
    """Trains until the course is over, from the latest snapshot if there is one.

    Runs that pass equal `loss` and `optimizer` objects share a compiled step.
    """
    moments = jax.jit(optimizer.init)(trainable)
    if snapshots is not None:
        trainable, moments, course.state = snapshots.restore((trainable, moments, course.state))
    trainable, moments = jax.device_put((trainable, moments))
    while True:
        outputs = []
        for batch, rate in course.batches():
            trainable, moments, output = step(loss, optimizer, trainable, moments, frozen, batch, rate)
            outputs.append(output)
        if course.review(trainable, outputs):
            return trainable
        if snapshots is not None:
            snapshots.save_if_due((trainable, moments, course.state))
