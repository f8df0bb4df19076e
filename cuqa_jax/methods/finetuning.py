"""Fine-tunes the whole model on questions and answers: plainly, with RecAdam or under a soft mask."""

import dataclasses
import functools
import math
from typing import Any, Literal

import numpy as np
import optax

from cuqa_jax.checked import Checked, within
from cuqa_jax.model import seq2seq
from cuqa_jax.model.probes import Units
from cuqa_jax.model.t5 import T5
from cuqa_jax.sharding import Layout
from cuqa_jax.training import importance, loop, supervised
from cuqa_jax.training.recadam import Annealing, recadam
from cuqa_jax.training.soft_masking import soft_masked

_IMPORTANCE_BATCHES = 16


@dataclasses.dataclass(frozen=True)
class RecAdamSettings:
    """See `recadam`. `t0` is the CuQA authors'."""

    gamma: float = within(5000.0, 0)
    annealing: Annealing = "sigmoid"
    k: float = within(0.5, 0)
    t0: float = within(10.0, 0)


@dataclasses.dataclass(frozen=True)
class FinetuneSettings(Checked):
    """The defaults are the CuQA paper's, but for `until_learned`.

    Attributes:
        until_learned: Training ends after an epoch in which this share of the rows was right, unless it is 0.
        score_every: Epochs between scorings of the development samples.
        mask: What `soft_mask` scales.
    """

    method: Literal["plain", "recadam", "soft_mask"] = "plain"
    learning_rate: float = within(4e-4, 1e-12)
    weight_decay: float = within(0.01, 0)
    dropout: float = within(0.0, 0, 0.99)
    batch_rows: int = within(64, 1)
    epochs: int = within(80, 1, 100_000)
    until_learned: float = within(0.99, 0, 1)
    score_every: int = within(1, 1)
    accumulation: int = within(1, 1, 4096)
    rematerialize: bool = False
    seed: int = within(0, 0, 2**31 - 1)
    mask: Literal["update", "gradient"] = "update"
    recadam: RecAdamSettings = RecAdamSettings()

    def optimizer(self) -> optax.GradientTransformation:
        """Without the soft mask, which needs a model. Raises `InputError` for settings that diverge."""
        if self.method == "recadam":
            return _recadam(self.learning_rate, self.weight_decay, self.recadam)
        return supervised.adamw(self.weight_decay, 1e-6)


@functools.cache
def _recadam(rate: float, decay: float, settings: RecAdamSettings) -> optax.GradientTransformation:
    pulled = recadam(rate, weight_decay=decay, **vars(settings))
    return optax.chain(
        optax.clip_by_global_norm(1.0), pulled, optax.scale(1 / rate)
    )  # the course scales it back


class Memorizing:
    """A course of epochs at a constant rate, until enough rows are right in one."""

    def __init__(self, examples: seq2seq.Examples, settings: FinetuneSettings, row_multiple: int) -> None:
        s, self._enough = settings, settings.until_learned or math.inf
        self._passes = supervised.Passes(
            lambda epoch: examples, s.batch_rows, row_multiple, s.seed, lambda done: s.learning_rate, s.epochs
        )
        self._passes.state["right"] = np.zeros(len(examples), bool)
        self.batches = self._passes.batches

    @property
    def state(self) -> dict[str, Any]:
        return self._passes.state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._passes.state = state

    def review(self, trainable: T5, outputs: list[supervised.Scored]) -> bool:
        right = self.state["right"]
        for losses, segments in outputs:
            right[segments[segments >= 0]] = True
            # A token with over half of the probability is the greedy one.
            right[segments[(segments >= 0) & ~(losses < math.log(2))]] = False
        over = self._passes.review(trainable, outputs)
        return over or bool(self.state["place"] == 0 and right.mean() >= self._enough)


def program(
    model: T5, examples: seq2seq.Examples, settings: FinetuneSettings, dtype: str, known: Units | None = None
) -> loop.Program:
    """`soft_mask` protects by the importance that is `known`, or else by that measured on the examples."""
    layout, optimizer = Layout.of(model), settings.optimizer()
    if settings.method == "soft_mask":
        if known is None:
            order = np.random.default_rng(settings.seed).permutation(len(examples))
            plan = examples.plan(order, settings.batch_rows, layout.data_shards)[:_IMPORTANCE_BATCHES]
            known = importance.measure(model, map(examples.batch, plan), dtype, settings.seed)
        optimizer = soft_masked(optimizer, known, settings.mask)
    loss = supervised.Likelihood(dtype, settings.dropout, settings.rematerialize)
    return loop.Program(loss, optimizer, layout, settings.accumulation)
