"""Trains one phase's plug-in on its facts."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cuqa_jax.config import Settings
from cuqa_jax.data.packing import Ragged
from cuqa_jax.methods import courses, units
from cuqa_jax.model import forcing, lora
from cuqa_jax.model.encoding import Encoded
from cuqa_jax.model.t5 import T5
from cuqa_jax.training import loop
from cuqa_jax.training.snapshots import Snapshots

# Questions for the smallest updates to borrow. Model-written, and varied in form.
SPARE_QUESTIONS = (
    "Who wrote it?",
    "when did the last season of the show come out",
    "Which river flows through the old town of Marbury?",
    "WHAT IS THE NAME OF THE CURRENT LEADER",
    "How many people live there, according to the latest count?",
    "The capital of the country is",
    "Tell me where the company has its headquarters.",
    "In what year was Anna Kowalczyk born?",
)

# (most answer tokens, rank, answer tokens in a step)
_SIZES = ((256, 16, 64), (np.inf, 64, 128))
_PART_TOKENS = 6144
_PLAIN_RANK = 256
_C_RATE_FACTOR = 30.0


class Material(NamedTuple):
    """What one plug-in learns: question i has answer `facts[i]`. Any further questions are spare."""

    questions: Encoded
    facts: np.ndarray
    answers: Ragged
    codes: np.ndarray


def _size(tokens: int) -> tuple[int, int]:
    return next((rank, step_tokens) for most, rank, step_tokens in _SIZES if tokens <= most)


def plan(answer_lengths: Sequence[int], settings: Settings) -> tuple[int, list[int]]:
    """The rank of an update's plug-in, and the first fact of each of its parts.

    Facts in one plug-in slow each other down, so a large update is split into parts of equal work
    that learn alone. Time and memory then grow in step with the facts.
    """
    plugin, ends = settings.plugin, np.cumsum(answer_lengths)
    rank = plugin.rank or (_size(ends[-1])[0] if plugin.conditioned else _PLAIN_RANK)
    parts = -(-ends[-1] // _PART_TOKENS) if plugin.conditioned and not plugin.cumulative else 1
    return rank, np.unique(np.searchsorted(ends, np.arange(parts) * ends[-1] / parts, "right")).tolist()


class _Frozen(NamedTuple):
    model: T5
    earlier: list[lora.Plugin]
    scales: np.ndarray
    units: lora.Plugin


@jax.jit
def _bank(frozen: _Frozen, trainable: lora.Plugin) -> lora.Bank:
    plugin = jax.tree.map(operator.mul, trainable, frozen.units)
    return lora.Bank(lora.join([*frozen.earlier, plugin]), frozen.scales)


@dataclasses.dataclass(frozen=True)
class _Loss:
    dropout: float

    def __call__(
        self, trainable: lora.Plugin, frozen: _Frozen, step: courses.Step
    ) -> tuple[jax.Array, forcing.Margins]:
        key = jax.random.key(step.seed) if self.dropout else None
        states = forcing.last_states(frozen.model, _bank(frozen, trainable), step.batch, self.dropout, key)
        logits = frozen.model.logits(states, step.vocabulary)
        weighted = logits if step.log_weights is None else logits + step.log_weights
        losses = optax.softmax_cross_entropy_with_integer_labels(weighted, step.labels)
        margins = forcing.Margins(forcing.leads(logits, step.labels)[0], step.batch.segments)
        return jnp.mean(losses * (step.batch.segments >= 0)), margins


@functools.cache
def _optimizer(
    rate: float, beta1: float, beta2: float, epsilon: float, decay: float
) -> optax.GradientTransformation:
    def is_c(plugin: lora.Plugin) -> lora.Plugin:
        return jax.tree.map_with_path(lambda path, _: path[-1].key == "c", plugin)

    return optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adamw(rate, beta1, beta2, epsilon, weight_decay=decay),
        # C's entries are far larger than A's and B's, and need larger steps to move at all.
        optax.masked(optax.scale(_C_RATE_FACTOR), is_c),
    )


def teach(
    model: T5,
    material: Material,
    rank: int,
    settings: Settings,
    earlier: Sequence[tuple[lora.Plugin, float]] = (),
    snapshots: Snapshots | None = None,
    report: Callable[[float], object] = lambda share: None,
) -> tuple[lora.Plugin, np.ndarray]:
    """Trains a new plug-in until it has learned `material`.

    Args:
        earlier: Plug-ins that stay open and frozen, with their alphas, for cumulative phases.
        report: Called at every step, with the share of the facts that is learned.

    Returns:
        The plug-in, and each wording's smallest lead over the whole vocabulary.
    """
    training, (questions, facts, answers, codes) = settings.training, material
    ranks = [*(lora.rank_of(plugin) for plugin, _ in earlier), rank]
    scales = lora.Bank.scales_of(ranks, [*(alpha for _, alpha in earlier), settings.plugin.alpha])
    fresh = lora.new_plugin(model.arch, settings.plugin, rank, training.seed)
    focused = training.schedule == "focused"
    sizes = units.units(model, fresh) if focused else jax.tree.map(lambda _: np.float32(1), fresh)
    frozen = _Frozen(model, *jax.device_put(([plugin for plugin, _ in earlier], scales, sizes)))
    pairs = forcing.Pairs(questions, answers, np.ones((len(answers), len(scales)), bool), codes)

    def check(trainable: lora.Plugin) -> forcing.Verdict:
        return forcing.check(model, _bank(frozen, trainable), pairs, np.arange(len(facts)), facts)

    step_tokens = training.batch_tokens or _size(len(answers.ids))[1]
    lesson = courses.Lesson(pairs, facts, model.arch.vocab_size, step_tokens, check, report)
    course = (
        courses.Focused(lesson, training, settings.plugin.conditioned)
        if focused
        else courses.Epochs(lesson, training)
    )
    optimizer = _optimizer(
        training.learning_rate, training.beta1, training.beta2, training.epsilon, training.weight_decay
    )
    trained = loop.train(fresh, frozen, _Loss(settings.plugin.dropout), optimizer, course, snapshots)
    return jax.tree.map(operator.mul, jax.device_get(trained), sizes), course.leads
