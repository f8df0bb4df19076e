"""Trains the whole model on text-to-text examples: the loss and the course."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cuqa_jax.errors import InputError
from cuqa_jax.model import seq2seq
from cuqa_jax.model.layers import AnyArray
from cuqa_jax.model.probes import Probe
from cuqa_jax.model.t5 import T5
from cuqa_jax.training import loop

_STEPS_IN_A_ROUND = 20


class Shared(NamedTuple):
    """What a step's rows have in common. `tokens` counts its real target tokens."""

    seed: AnyArray
    tokens: AnyArray


def dropout_key(seed: jax.Array, segments: jax.Array) -> jax.Array:
    """The first example's number gives each accumulation pass its own dropout."""
    return jax.random.fold_in(jax.random.key(seed), segments[0, 0])


def token_losses(logits: jax.Array, batch: seq2seq.Batch) -> jax.Array:
    """Each target's cross-entropy, and 0 for padding."""
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch.targets) * (batch.segments >= 0)


class Scored(NamedTuple):
    """Each target token's loss, and its example."""

    losses: AnyArray
    segments: AnyArray


@dataclasses.dataclass(frozen=True)
class Likelihood:
    """The mean cross-entropy of the targets: a `loop.Loss` whose trainable is a float32 T5."""

    dtype: str
    dropout: float = 0.0
    rematerialize: bool = False

    def __call__(
        self, model: T5, frozen: Any, batch: seq2seq.Batch, shared: Shared
    ) -> tuple[jax.Array, Scored]:
        probe = Probe(dropout_key(shared.seed, batch.segments), self.dropout)
        logits = seq2seq.logits(seq2seq.in_precision(model, self.dtype), batch, probe, self.rematerialize)
        losses = token_losses(logits, batch)
        return jnp.sum(losses) / shared.tokens, Scored(losses, batch.segments)


@functools.cache  # one object, so that runs share a compiled step
def adamw(weight_decay: float, epsilon: float = 1e-8) -> optax.GradientTransformation:
    """With clipping, and at a rate of 1, which the course scales."""
    return optax.chain(
        optax.clip_by_global_norm(1.0), optax.adamw(1.0, eps=epsilon, weight_decay=weight_decay)
    )


def require_finite(step: int, loss: float) -> None:
    if not math.isfinite(loss):
        raise InputError(f"The loss is {loss} at step {step}. Lower --config.learning_rate.")


def warm_then_decay(peak: float, warm_up: float = 0.1) -> Callable[[float], float]:
    """A rate that rises over the share `warm_up` of a run, and falls in a line to 0 at its end."""
    return lambda done: peak * min(done / max(warm_up, 1e-9), (1 - done) / (1 - warm_up))


@dataclasses.dataclass
class Passes:
    """A `loop.Course` of shuffled epochs, which ends after `epochs` or `steps`.

    Attributes:
        examples: Gives the examples of a numbered epoch.
        batch_size: About how many examples a step has.
        rate: Gives the factor on the optimiser's update, from the share of the run that is done.
    """

    examples: Callable[[int], seq2seq.Examples]
    batch_size: int
    row_multiple: int
    seed: int
    rate: Callable[[float], float]
    epochs: float = math.inf
    steps: float = math.inf

    def __post_init__(self) -> None:
        self.state: dict[str, Any] = {"epoch": np.array(0), "place": np.array(0), "steps": np.array(0)}
        self.done = 0.0
        """The share of the run that has been handed out."""
        self._planned = -1

    def batches(self) -> Iterator[loop.Batch]:
        epoch, place, steps = (int(self.state[name]) for name in ("epoch", "place", "steps"))
        if epoch != self._planned:
            self._planned, self._examples = epoch, self.examples(epoch)
            order = np.random.default_rng([self.seed, epoch]).permutation(len(self._examples))
            self._plan = self._examples.plan(order, self.batch_size, self.row_multiple)
        for i, bins in enumerate(self._plan[place : place + int(min(_STEPS_IN_A_ROUND, self.steps - steps))]):
            batch = self._examples.batch(bins)
            seed = np.random.default_rng([self.seed, epoch, steps + i]).integers(2**31, dtype=np.int32)
            in_epochs = epoch + (place + i + 0.5) / len(self._plan)
            self.done = max(in_epochs / self.epochs, (steps + i + 0.5) / self.steps)
            yield loop.Batch(
                batch, Shared(seed, np.float32((batch.segments >= 0).sum())), self.rate(self.done)
            )

    def review(self, trainable: Any, outputs: list[Any]) -> bool:
        state = self.state
        state["steps"] = state["steps"] + len(outputs)
        state["place"] = (state["place"] + len(outputs)) % len(self._plan)
        state["epoch"] = state["epoch"] + (state["place"] == 0)
        return bool(state["epoch"] >= self.epochs or state["steps"] >= self.steps)
