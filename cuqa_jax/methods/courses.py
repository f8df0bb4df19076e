"""What an update trains on in each round, and when it stops."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cuqa_jax.config import TrainingSettings
from cuqa_jax.model import forcing
from cuqa_jax.model.layers import AnyArray

# Leads are in logits. A fact rests while it leads by _SAFE_LEAD, which leaves room for unseen wordings.
_SAFE_LEAD = 3.0
_RESTING_SHARE_REPLAYED = 0.2
_BORROWED_QUESTION_SHARE = 0.5
_READY_SHARE = 0.99
_READY_SAFE_SHARE = 0.8
_WARM_UP_STEPS = 4
_LEAST_STEPS = 16  # A fact or two is learned sooner, but does not yet hold in other wordings.
_LEAST_RATE = 0.15
_RATE_POWER = 0.5
_ROUNDS_WITHOUT_GAIN = 6
_SLOWDOWN = 0.6
_LEAST_SLOWDOWN = 0.02
_CHECKS_WITHOUT_GAIN = 4
_LEAST_SAMPLED_TOKENS = 1536


class Step(NamedTuple):
    """The input of one training step. Without a `vocabulary`, the softmax covers every token."""

    batch: forcing.Batch
    labels: AnyArray  # the targets, as places in the vocabulary
    seed: int
    vocabulary: AnyArray | None = None
    log_weights: AnyArray | None = None


@dataclasses.dataclass(frozen=True)
class Lesson:
    """Facts to learn. Question i of `pairs` is a wording of fact `facts[i]`, in rising order.

    Questions after those belong to no fact: they are there to be borrowed.
    """

    pairs: forcing.Pairs
    facts: np.ndarray
    vocabulary_size: int
    batch_tokens: int
    check: Callable[[Any], forcing.Verdict]
    report: Callable[[float], object]


class Epochs:
    """Every wording in every round, at a constant rate: the paper's recipe."""

    def __init__(self, lesson: Lesson, settings: TrainingSettings) -> None:
        self.lesson, self.settings = lesson, settings
        self.state: dict[str, Any] = {"round": np.array(0)}
        self._learned_share = 0.0
        self.leads = np.empty(0)
        """Each wording's lead at the latest check."""

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, int(self.state["round"])])

    def _end_round(self, learned_share: float) -> bool:
        self.state["round"] = self.state["round"] + 1
        self._learned_share = learned_share
        return self.state["round"] >= self.settings.max_rounds

    def batches(self) -> Iterator[tuple[Step, float]]:
        random, lesson = self._random(), self.lesson
        order = random.permutation(len(lesson.facts))
        for batch in lesson.pairs.batches(order, lesson.facts[order], [lesson.batch_tokens]):
            lesson.report(self._learned_share)
            yield Step(batch, batch.targets, int(random.integers(2**31))), 1.0

    def review(self, trainable: Any, outputs: list[forcing.Margins]) -> bool:
        learned = (forcing.least_leads(outputs, len(self.lesson.facts)) > 0).mean()
        out_of_rounds = self._end_round(learned)
        # Dropout makes training scores lower than true ones, so checks begin well before they are perfect.
        if learned < 0.9 and not out_of_rounds:
            return False
        self.leads = self.lesson.check(trainable).leads
        return out_of_rounds or bool((self.leads > 0).all())


class Focused(Epochs):
    """Spends steps on the facts that still need them, and ends with a check of every wording.

    A round holds one wording of each fact at work. A conditioned plug-in also meets its facts under
    borrowed questions, so that it leans on the fact's code and answers wordings that it never saw.
    """

    def __init__(self, lesson: Lesson, settings: TrainingSettings, conditioned: bool) -> None:
        super().__init__(lesson, settings)
        self._borrowed_share = _BORROWED_QUESTION_SHARE if conditioned else 0.0
        # A plain plug-in carries little from one wording to the next, so each is a unit of its own.
        self._unit_of = lesson.facts if conditioned else np.arange(len(lesson.facts))
        _, self._first, self._wordings = np.unique(self._unit_of, return_index=True, return_counts=True)
        self._slots = lesson.pairs.slots(self._first, lesson.facts[self._first])
        always = np.zeros(lesson.vocabulary_size, bool)
        always[lesson.pairs.answers.ids] = True
        self._softmax_size = 1 << math.ceil(math.log2(always.sum() + _LEAST_SAMPLED_TOKENS))
        self._units = np.empty(0, int)
        self.state |= {
            "steps": np.array(0),
            "leads": np.full(len(self._first), -np.inf, np.float32),
            "failed_wording": np.full(len(self._first), -1),
            "always_in_softmax": always,
            "slowdown": np.array(1.0),
            "least_shortfall": np.array(np.inf),
            "rounds_without_gain": np.array(0),
            "fewest_failures": np.array(len(lesson.facts) + 1),
            "checks_without_gain": np.array(0),
        }

    def _choose_units(self, random: np.random.Generator) -> np.ndarray:
        working = self.state["leads"] < _SAFE_LEAD
        replayed = random.random(len(working)) < min(_RESTING_SHARE_REPLAYED, 2 * working.mean())
        units = random.permutation(np.flatnonzero(working | replayed))
        # A step costs the same however full it is, so the last one is filled up.
        tokens = self.lesson.batch_tokens
        room = 0.85 * tokens - self._slots[units].sum()
        extra = np.resize(random.permutation(len(working)), tokens)
        return np.concatenate([units, extra[np.cumsum(self._slots[extra]) <= room]])

    def _step(self, batch: forcing.Batch, random: np.random.Generator) -> Step:
        seed = int(random.integers(2**31))
        if 2 * self._softmax_size > self.lesson.vocabulary_size:
            return Step(batch, batch.targets, seed)
        always = self.state["always_in_softmax"]
        kept, others = np.flatnonzero(always), np.flatnonzero(~always)
        sampled = random.choice(others, self._softmax_size - len(kept), replace=False)
        # Each sampled token stands for the unsampled ones too.
        log_weights = np.repeat([0, math.log(len(others) / len(sampled))], [len(kept), len(sampled)])
        labels = np.searchsorted(kept, batch.targets)
        return Step(batch, labels, seed, np.concatenate([kept, sampled]), log_weights.astype(np.float32))

    def batches(self) -> Iterator[tuple[Step, float]]:
        random, lesson, state = self._random(), self.lesson, self.state
        units = self._units = self._choose_units(random)
        questions = self._first[units] + random.integers(self._wordings[units])
        borrowed = random.integers(len(lesson.pairs.questions), size=len(units))
        questions = np.where(random.random(len(units)) < self._borrowed_share, borrowed, questions)
        questions = np.where(state["failed_wording"][units] >= 0, state["failed_wording"][units], questions)
        unlearned = np.mean(state["leads"] <= 0)
        rate = float(max(unlearned**_RATE_POWER, _LEAST_RATE) * state["slowdown"])
        for batch in lesson.pairs.batches(questions, lesson.facts[self._first[units]], [lesson.batch_tokens]):
            state["steps"] = state["steps"] + 1
            lesson.report(self._learned_share)
            yield self._step(batch, random), rate * min(1.0, float(state["steps"]) / _WARM_UP_STEPS)

    def review(self, trainable: Any, outputs: list[forcing.Margins]) -> bool:
        state, leads = self.state, self.state["leads"]
        leads[self._units] = np.inf
        np.minimum.at(leads, self._units, forcing.least_leads(outputs, len(self._units)))
        state["failed_wording"][leads >= _SAFE_LEAD] = -1
        self._slow_down_if_stalled()
        over = self._end_round(np.mean(leads > 0)) or state["slowdown"] < _LEAST_SLOWDOWN
        ready = np.mean(leads > 1) >= _READY_SHARE and np.mean(leads >= _SAFE_LEAD) >= _READY_SAFE_SHARE
        if not over and (not ready or state["steps"] < _LEAST_STEPS):
            return False
        return self._check(trainable) or over

    def _slow_down_if_stalled(self) -> None:
        state = self.state
        shortfall = np.clip(_SAFE_LEAD - state["leads"], 0, 1e4).mean()
        gained = shortfall < state["least_shortfall"]
        state["least_shortfall"] = np.minimum(state["least_shortfall"], shortfall)
        state["rounds_without_gain"] = np.array(0) if gained else state["rounds_without_gain"] + 1
        if state["rounds_without_gain"] >= _ROUNDS_WITHOUT_GAIN:
            state["slowdown"] = state["slowdown"] * _SLOWDOWN
            state["least_shortfall"] = np.array(np.inf)

    def _check(self, trainable: Any) -> bool:
        state = self.state
        self.leads, rivals = self.lesson.check(trainable)
        failed = np.flatnonzero(self.leads <= forcing.SURE_LEAD)
        gained = len(failed) < state["fewest_failures"]
        state["fewest_failures"] = np.minimum(state["fewest_failures"], len(failed))
        state["checks_without_gain"] = np.array(0) if gained else state["checks_without_gain"] + 1
        # Gentler steps mend the last failures without causing new ones.
        state["slowdown"] = state["slowdown"] * (_SLOWDOWN if gained else 1)
        weakest = np.lexsort((self.leads, self._unit_of))[self._first]
        state["leads"] = self.leads[weakest]
        state["failed_wording"] = np.where(state["leads"] < _SAFE_LEAD, weakest, -1)
        room = self._softmax_size - _LEAST_SAMPLED_TOKENS // 2 - state["always_in_softmax"].sum()
        state["always_in_softmax"][rivals[~state["always_in_softmax"][rivals]][:room]] = True
        return not len(failed) or state["checks_without_gain"] >= _CHECKS_WITHOUT_GAIN
