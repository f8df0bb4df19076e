"""The one training loop. It knows no method: a method supplies a loss, an optimiser and a course."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cuqa_jax import hosts, sharding
from cuqa_jax.model.t5 import T5
from cuqa_jax.training import preemption
from cuqa_jax.training.snapshots import Snapshots

# (trainable, frozen, rows, shared) -> (a sum over the rows, arrays by row for the course to see)
Loss = Callable[[Any, Any, Any, Any], tuple[jax.Array, Any]]


class Batch(NamedTuple):
    """`rows` are split over devices and accumulation passes; `shared` goes whole to each."""

    rows: Any
    shared: Any
    rate: float  # a factor on the optimiser's update


class Course(Protocol):
    """Decides what to train on, a round at a time, and when to stop."""

    state: Any
    """A pytree of NumPy arrays. Restoring it continues the course exactly."""

    def batches(self) -> Iterable[Batch]:
        """The next round, short enough to finish after a preemption notice."""

    def review(self, trainable: Any, outputs: list[Any]) -> bool:
        """Scores a finished round from its loss outputs, and says whether training is over."""


@dataclasses.dataclass(frozen=True)
class Program:
    """What is compiled. Runs with equal programs share their compiled step."""

    loss: Loss
    optimizer: optax.GradientTransformation
    layout: sharding.Layout
    accumulation: int = 1

    @property
    def row_multiple(self) -> int:
        """What a batch's row count must be a multiple of."""
        return self.layout.data_shards * self.accumulation


def _placement(layout: sharding.Layout, state: Any) -> Any:
    """A T5, and what the optimiser keeps in its shape, is split like the base model. The rest is whole."""

    def where(part: Any) -> Any:
        return T5(part.arch, layout.of_weight) if isinstance(part, T5) else layout.everywhere  # type: ignore[arg-type]

    return jax.tree.map(where, state, is_leaf=lambda part: isinstance(part, T5))


def place(layout: sharding.Layout, state: Any) -> Any:
    """Puts weights or moments from the host where the loop keeps them."""
    return jax.tree.map(sharding.place, state, _placement(layout, state))


@functools.partial(jax.jit, static_argnums=0)
def start(program: Program, trainable: Any) -> tuple[Any, Any]:
    """The state of a new run: a copy of the weights, which steps may overwrite, and the moments."""
    state = jax.tree.map(jnp.copy, (trainable, program.optimizer.init(trainable)))
    return jax.lax.with_sharding_constraint(state, _placement(program.layout, state))


def _gradients(program: Program, trainable: Any, frozen: Any, batch: Batch) -> tuple[Any, Any, Any]:
    def one_pass(rows: Any) -> tuple[Any, Any, Any]:
        (loss, output), gradients = jax.value_and_grad(program.loss, has_aux=True)(
            trainable, frozen, rows, batch.shared
        )
        return gradients, loss, output

    if program.accumulation == 1:
        return one_pass(batch.rows)

    def accumulate(total: Any, rows: Any) -> tuple[Any, Any]:
        gradients, loss, output = one_pass(rows)
        return optax.tree.add(total, gradients), (loss, output)

    # Passes take alternate rows, so that every row stays on its device.
    passes = jax.tree.map(
        lambda x: x.reshape(-1, program.accumulation, *x.shape[1:]).swapaxes(0, 1), batch.rows
    )
    gradients, (losses, outputs) = jax.lax.scan(accumulate, optax.tree.zeros_like(trainable), passes)
    return (
        gradients,
        losses.sum(),
        jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(-1, *x.shape[2:]), outputs),
    )


@functools.partial(jax.jit, static_argnums=0, donate_argnums=(1, 2))
def step(
    program: Program, trainable: Any, moments: Any, frozen: Any, batch: Batch
) -> tuple[Any, Any, Any, Any]:
    """Returns the new weights and moments, the loss and its output."""
    gradients, loss, output = _gradients(program, trainable, frozen, batch)
    updates, moments = program.optimizer.update(gradients, moments, trainable)
    trainable = optax.apply_updates(trainable, optax.tree.scale(batch.rate, updates))
    result = (trainable, moments, loss, output)
    return jax.lax.with_sharding_constraint(result, _placement(program.layout, result))


def run_round(
    program: Program, state: tuple[Any, Any], frozen: Any, batches: Iterable[Batch]
) -> tuple[tuple[Any, Any], list[float], list[Any]]:
    """Takes the weights and moments in `state` through `batches`, and returns each step's loss and output.

    The host reads results only at the end, so the devices never wait for it.
    """
    layout, (trainable, moments), results = program.layout, state, []
    for rows, shared, rate in batches:
        batch = Batch(layout.split(rows), *layout.replicate((shared, np.float32(rate))))
        trainable, moments, *result = step(program, trainable, moments, frozen, batch)
        results.append(result)
    losses, outputs = zip(*jax.device_get(results), strict=True)
    return (trainable, moments), list(map(float, losses)), list(outputs)


def train(
    program: Program,
    trainable: Any,
    frozen: Any,
    course: Course,
    snapshots: Snapshots | None = None,
    record: Callable[[int, float], object] = lambda step, loss: None,
) -> Any:
    """Trains until the course is over, from the latest snapshot if there is one.

    Args:
        trainable: The starting weights, which stay as they are.
        frozen: Everything else that the loss needs, on the devices.
        record: Takes each step's number and loss.
    """
    state, steps = start(program, trainable), np.array(0)
    if snapshots is not None and (saved := snapshots.restore((state, course.state, steps))):
        state, course.state, steps = saved
        state = place(program.layout, state)
    while True:
        state, losses, outputs = run_round(program, state, frozen, course.batches())
        for loss in losses:
            steps = steps + 1
            record(int(steps), loss)
        if course.review(state[0], outputs):
            return state[0]
        stopping = preemption.noticed()
        if snapshots is not None and (stopping or hosts.gather(snapshots.due)[0]):
            snapshots.save(jax.tree.map(sharding.fetch, (state, course.state, steps)))
        if stopping:
            raise preemption.Preempted
