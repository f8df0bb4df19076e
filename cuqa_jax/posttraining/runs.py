"""What post-training and end tasks share: AdamW on the whole model, under `Training` settings."""

import contextlib
from collections.abc import Callable, Iterator

from cuqa_jax import progress
from cuqa_jax.posttraining.settings import Training
from cuqa_jax.training import recording, supervised


def likelihood(settings: Training, dtype: str) -> supervised.Likelihood:
    return supervised.Likelihood(dtype, settings.dropout, settings.rematerialize)


@contextlib.contextmanager
def watching(
    name: str, course: supervised.Passes, record: recording.Record
) -> Iterator[Callable[[int, float], None]]:
    """Takes each step's loss: shows progress, records it, and stops a run that has diverged."""
    with progress.bar(name, int(course.steps), "steps") as bar:

        def watch(step: int, loss: float) -> None:
            supervised.require_finite(step, loss)
            record("training", step, {"loss": loss})
            bar.update(step - bar.n)

        yield watch
