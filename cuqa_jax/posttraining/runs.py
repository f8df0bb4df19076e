"""What post-training and end tasks share: AdamW on the whole model, under `Training` settings."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import numpy as np
import optax

from cuqa_jax import progress
from cuqa_jax.errors import InputError
from cuqa_jax.posttraining.settings import Training
from cuqa_jax.training import recording, supervised


@functools.cache  # one object, so that runs share a compiled step
def adamw(weight_decay: float) -> optax.GradientTransformation:
    """At a rate of 1, which the course scales."""
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1.0, weight_decay=weight_decay))


def likelihood(settings: Training, dtype: str) -> supervised.Likelihood:
    return supervised.Likelihood(dtype, settings.dropout, settings.rematerialize)


@contextlib.contextmanager
def watching(
    name: str, course: supervised.Passes, record: recording.Record
) -> Iterator[Callable[[int, float], None]]:
    """Takes each step's loss: shows progress, records it, and stops a run that has diverged."""
    with progress.bar(name, int(course.steps), "steps") as bar:

        def watch(step: int, loss: float) -> None:
            if not np.isfinite(loss):
                raise InputError(f"The loss is {loss} at step {step}. Lower --config.learning_rate.")
            record("training", step, {"loss": loss})
            bar.update(step - bar.n)

        yield watch
