"""Post-trains a model in memory, and measures its loss on other text along the way."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from cuqa_jax import progress, sharding
from cuqa_jax.model import seq2seq
from cuqa_jax.model.probes import Units
from cuqa_jax.model.t5 import T5
from cuqa_jax.posttraining import runs
from cuqa_jax.posttraining.contrast import Contrasted
from cuqa_jax.posttraining.corruption import Corpus, Windows
from cuqa_jax.posttraining.settings import Settings
from cuqa_jax.training import importance, loop, recording, supervised
from cuqa_jax.training.snapshots import Snapshots
from cuqa_jax.training.soft_masking import soft_masked

# Under `step` and each scored text's name, a value for each scoring.
Curve = dict[str, list[float]]

_SCORED_TOKENS_AT_ONCE = 8192
# Streams of random numbers, beside the epochs' own.
_TRAINING, _IMPORTANCE, _SHUFFLING = range(1, 4)


@functools.partial(jax.jit, static_argnames="dtype")
def _summed_loss(model: T5, batch: seq2seq.Batch, dtype: str) -> jax.Array:
    return supervised.token_losses(seq2seq.logits(seq2seq.in_precision(model, dtype), batch), batch).sum()


def mean_loss(model: T5, windows: Windows, dtype: str) -> float:
    """The cross-entropy of a target token, in nats, without dropout."""
    layout = sharding.Layout.of(model)
    batches = windows.batches(_SCORED_TOKENS_AT_ONCE // windows.widths[0], layout.data_shards)
    sums = [_summed_loss(model, layout.split(batch), dtype) for batch in batches]
    return sum(float(sharding.fetch(part)) for part in sums) / len(windows.targets.ids)


def measure(
    model: T5,
    corpus: Corpus,
    settings: Settings,
    dtype: str,
    loss: importance.GateLoss = importance.dropout_divergence,
) -> Units:
    """Importance on a sample of the corpus, in batches of a training pass's size."""
    size = max(1, settings.batch_size // settings.accumulation)
    windows = corpus.sample(settings.importance_batches * size, settings.seed, _IMPORTANCE)
    batches = windows.batches(size, sharding.Layout.of(model).data_shards)
    with progress.bar("Measuring importance", len(batches), "batches") as bar:

        def counted() -> Iterator[seq2seq.Batch]:
            for batch in batches:
                yield batch
                bar.update()

        return importance.measure(model, counted(), dtype, settings.seed, loss)


def shuffled(units: Units, seed: int) -> Units:
    """A random mask with the same values, and so the same mean, in each layer."""
    random = np.random.default_rng([seed, _SHUFFLING])
    return {name: random.permuted(units[name], axis=-1) for name in sorted(units)}


@dataclasses.dataclass
class _Scoring(supervised.Passes):
    """Scores texts after the rounds that reach even shares of the run. The curve is part of the state."""

    scored: Mapping[str, Windows] = dataclasses.field(default_factory=dict)
    scorings: int = 1
    dtype: str = "float32"
    record: recording.Record = recording.nowhere

    def __post_init__(self) -> None:
        super().__post_init__()
        self.state["curve"] = np.full((self.scorings + 1, 1 + len(self.scored)), np.nan, np.float32)

    def score(self, model: T5) -> None:
        step = int(self.state["steps"])
        row = self.state["curve"][step * self.scorings // int(self.steps)]
        if np.isnan(row[0]):
            losses = {name: mean_loss(model, windows, self.dtype) for name, windows in self.scored.items()}
            row[:] = step, *losses.values()
            self.record("scoring", step, losses)

    def review(self, trainable: Any, outputs: list[Any]) -> bool:
        over = super().review(trainable, outputs)
        self.score(trainable)
        return over

    @property
    def curve(self) -> Curve:
        rows = self.state["curve"]
        return dict(zip(("step", *self.scored), rows[~np.isnan(rows[:, 0])].T.tolist(), strict=True))


def program(model: T5, units: Units | None, settings: Settings, dtype: str) -> loop.Program:
    layout, optimizer = sharding.Layout.of(model), supervised.adamw(settings.weight_decay)
    if settings.mask != "none":
        assert units is not None
        mask = shuffled(units, settings.seed) if settings.mask == "random" else units
        optimizer = soft_masked(optimizer, mask, "gradient" if settings.mask == "gradient" else "update")
    likelihood = runs.likelihood(settings, dtype)
    loss = (
        Contrasted(likelihood, settings.contrast, settings.temperature) if settings.contrast else likelihood
    )
    return loop.Program(loss, optimizer, layout, settings.accumulation)


def adapt(
    model: T5,
    corpus: Corpus,
    units: Units | None,
    settings: Settings,
    dtype: str,
    scored: Mapping[str, Windows],
    snapshots: Snapshots | None = None,
    record: recording.Record = recording.nowhere,
) -> tuple[T5, Curve]:
    """Returns the post-trained model and its losses on `scored`. `model` is float32, and stays as it is.

    Args:
        units: The importance. Only a run with neither a mask nor the contrastive term needs none.
    """
    compiled = program(model, units, settings, dtype)
    # Only whole batches are taken. Every epoch cuts the text anew, and so leaves out other windows.
    size = min(settings.batch_size, len(corpus))
    steps = settings.steps or settings.epochs * (len(corpus) // size)
    in_epoch = min(steps, len(corpus) // size) * size
    course = _Scoring(
        lambda epoch: corpus.sample(in_epoch, settings.seed, _TRAINING, epoch),
        size,
        compiled.row_multiple,
        settings.seed,
        supervised.warm_then_decay(settings.learning_rate),
        steps=steps,
        scored=scored,
        scorings=settings.scorings,
        dtype=dtype,
        record=record,
    )
    course.score(model)
    frozen = compiled.layout.replicate(units) if settings.contrast else None
    with runs.watching("Post-training", course, record) as watch:
        return loop.train(compiled, model, frozen, course, snapshots, watch), course.curve
