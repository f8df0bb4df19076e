"""The bridge's two stages on the training loop. They share one loss, and so one compiled step."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cuqa_jax.bridge import choosing
from cuqa_jax.bridge.inputs import Inputs
from cuqa_jax.bridge.judging import Judge
from cuqa_jax.bridge.policy import Policy, Weights
from cuqa_jax.bridge.settings import Settings
from cuqa_jax.bridge.silver import Silver
from cuqa_jax.data.passages import Question
from cuqa_jax.data.tokenizer import Tokenizer
from cuqa_jax.metrics import normalize
from cuqa_jax.model.layers import AnyArray
from cuqa_jax.training import loop
from cuqa_jax.training.recording import Record
from cuqa_jax.training.supervised import warm_then_decay

OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(1.0, b2=0.99))

# Sequences are drawn a round ahead, so that the LLM gets large batches and the policy has moved little.
_STEPS_IN_A_ROUND = 8
_FORCE = 1e6
_CLIP = 0.3


class Lesson(NamedTuple):
    """A step's questions. Each term of the loss has its own weights."""

    inputs: Inputs
    ids: AnyArray  # [questions, sequences, candidates]
    share: AnyArray  # [questions, 1]: of the step's loss, and 0 in rows that only fill the shape
    drawn: AnyArray  # [questions, sequences]: the log-probability with which a sequence was drawn
    imitation: AnyArray  # [questions, sequences]: on a silver sequence's log-probability
    advantage: AnyArray  # [questions, sequences]: on a drawn one's probability ratio
    curiosity: AnyArray  # [questions, sequences]: on the entropy
    labels: AnyArray  # [questions, candidates]: point-wise targets from 0 to 1
    labelled: AnyArray  # [questions, candidates]


@dataclasses.dataclass(frozen=True)
class Loss:
    """The sum of the silver sequences' cross-entropy, the point-wise loss and PPO's clipped objective."""

    policy: Policy

    def __call__(self, weights: Weights, frozen: None, lesson: Lesson, shared: None) -> tuple[jax.Array, Any]:
        forcing = _FORCE * jax.nn.one_hot(lesson.ids, lesson.ids.shape[-1] + 1)
        written = self.policy(weights, lesson.inputs, forcing)
        pointwise = optax.sigmoid_binary_cross_entropy(written.relevance, lesson.labels)
        ratio = jnp.exp(jnp.minimum(written.log_probs - lesson.drawn, 3))
        gain = jnp.minimum(lesson.advantage * ratio, lesson.advantage * ratio.clip(1 - _CLIP, 1 + _CLIP))
        gain += lesson.imitation * written.log_probs + lesson.curiosity * written.entropies
        return jnp.sum(lesson.share * lesson.labelled * pointwise) - jnp.sum(lesson.share * gain), ()


class _Rounds:
    """A `loop.Course` that takes the questions at `rows` of `inputs` through shuffled epochs."""

    def __init__(
        self,
        program: loop.Program,
        settings: Settings,
        inputs: Inputs,
        rows: np.ndarray,
        epochs: int,
        rate: float,
    ) -> None:
        self._program, self._settings, self._inputs = program, settings, inputs
        size, random = settings.batch_size, np.random.default_rng(settings.seed)
        order = np.concatenate([random.permutation(rows) for _ in range(epochs)])
        self._rounds = np.split(order, range(size * _STEPS_IN_A_ROUND, len(order), size * _STEPS_IN_A_ROUND))
        self.steps, self._rate = math.ceil(len(order) / size), warm_then_decay(rate)
        self.state: dict[str, Any] = {"round": np.array(0)}

    @property
    def _current(self) -> np.ndarray:
        return self._rounds[int(self.state["round"])]

    def _steps(self, ids: np.ndarray, **terms: np.ndarray) -> Iterator[loop.Batch]:
        """The current round, from arrays with a row for each of its questions. Terms left out are 0."""
        size, rows = self._settings.batch_size, self._current
        terms = (
            dict.fromkeys(("drawn", "imitation", "advantage", "curiosity"), np.zeros(ids.shape[:2]))
            | dict.fromkeys(("labels", "labelled"), np.zeros(ids[:, 0].shape))
            | terms
        )
        for step, start in enumerate(range(0, len(rows), size), int(self.state["round"]) * _STEPS_IN_A_ROUND):
            real = np.arange(start, min(start + size, len(rows)))
            taken = np.resize(real, size + -size % self._program.row_multiple)
            own = {name: x[taken].astype(np.float32) for name, x in terms.items()}
            share = np.float32(1 / size) * (np.arange(len(taken)) < len(real))[:, None]
            lesson = Lesson(self._inputs.take(rows[taken]), ids[taken], share, **own)
            yield loop.Batch(lesson, None, self._rate((step + 0.5) / self.steps))

    def review(self, trainable: Any, outputs: list[Any]) -> bool:
        self.state["round"] = self.state["round"] + 1
        return bool(self.state["round"] == len(self._rounds))


def pointwise_labels(question: Question, silver: Silver, hint: float) -> list[float]:
    """An LLM often misses what it is shown, so a passage also earns credit for holding an answer."""
    answers = [f" {normalize(answer)} " for answer in question.answers]
    holds = (any(answer in f" {normalize(passage)} " for answer in answers) for passage in question.passages)
    return [(1 - hint) * score + hint * held for score, held in zip(silver.alone, holds, strict=True)]


class Imitation(_Rounds):
    """Teaches silver sequences and point-wise labels. Where nothing earned a reward, there is no silver."""

    def __init__(
        self,
        program: loop.Program,
        settings: Settings,
        inputs: Inputs,
        rows: np.ndarray,
        questions: Sequence[Question],
        silver: Sequence[Silver],
    ) -> None:
        """`questions` and `silver` go with `rows`."""
        stage, (total, count) = settings.supervised, inputs.present.shape
        self._ids = np.full((total, settings.reinforcement.samples, count), count, np.int32)
        self._imitated, self._labels = np.zeros(self._ids.shape[:2]), np.zeros((total, count))
        for row, question, found in zip(rows, questions, silver, strict=True):
            self._ids[row, 0, : len(found.ids)], self._imitated[row, 0] = found.ids, found.score > 0
            if settings.pointwise:
                self._labels[row, : len(found.alone)] = pointwise_labels(question, found, stage.hint)
        useful = np.flatnonzero(self._imitated.any(axis=1) | self._labels.any(axis=1))
        super().__init__(program, settings, inputs, useful, stage.epochs, stage.rate)

    def batches(self) -> Iterator[loop.Batch]:
        rows = self._current
        labelled = self._inputs.present[rows] * self._labels[rows].any(axis=1, keepdims=True)
        return self._steps(
            self._ids[rows], imitation=self._imitated[rows], labels=self._labels[rows], labelled=labelled
        )


class Reinforcement(_Rounds):
    """Policy gradient. A sequence's baseline is the mean reward of the others drawn for its question."""

    def __init__(
        self,
        program: loop.Program,
        settings: Settings,
        inputs: Inputs,
        rows: np.ndarray,
        questions: Sequence[Question],
        judge: Judge,
        tokenizer: Tokenizer,
        start: Weights,
        record: Record,
    ) -> None:
        """`questions` go with `inputs`."""
        self._questions, self._judge, self._tokenizer, self._record = questions, judge, tokenizer, record
        stage = settings.reinforcement
        super().__init__(program, settings, inputs, rows, stage.epochs, stage.rate)
        self._draw(start)

    def _draw(self, weights: Weights) -> None:
        """The sequences are part of the state, since a resumed course has no weights to draw them with."""
        settings, inputs = self._settings, self._inputs.take(self._current)
        random = np.random.default_rng([settings.seed, int(self.state["round"])])
        noise = random.gumbel(size=choosing.noise_shape(inputs, settings.reinforcement.samples))
        policy = self._program.loss.policy  # type: ignore[attr-defined]
        written = choosing.write(policy, weights, inputs, noise.astype(np.float32), settings.batch_size)
        for name, x in {"ids": written.ids, "drawn": written.log_probs}.items():
            self.state[name] = np.resize(x, (len(self._rounds[0]), *x.shape[1:]))  # one shape for snapshots

    def batches(self) -> Iterator[loop.Batch]:
        stage, ids = self._settings.reinforcement, self.state["ids"][: len(self._current)]
        trials = [
            (self._questions[row], choosing.without_ends(sequence))
            for row, drawn in zip(self._current, ids, strict=True)
            for sequence in drawn
        ]
        scores = np.reshape(self._judge.scores(trials), ids.shape[:2])
        tokens = np.reshape(
            [len(t) for t in self._tokenizer.encode(self._judge.prompts(trials))], scores.shape
        )
        step = int(self.state["round"]) * _STEPS_IN_A_ROUND
        self._record("drawn", step, {"score": scores.mean(), "prompt_tokens": tokens.mean()})
        rewards = scores - stage.token_cost * tokens / 1000
        advantage = (rewards - rewards.mean(axis=1, keepdims=True)) / (stage.samples - 1)
        curiosity = np.full(scores.shape, stage.entropy / stage.samples)
        return self._steps(ids, drawn=self.state["drawn"], advantage=advantage, curiosity=curiosity)

    def review(self, trainable: Any, outputs: list[Any]) -> bool:
        if not (over := super().review(trainable, outputs)):
            self._draw(trainable)
        return over
