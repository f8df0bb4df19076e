"""Decodes any number of questions in a few fixed shapes. A finished row hands its slot to the next."""

import functools
from collections import deque
from typing import Any

import jax
import numpy as np

from cuqa_jax import sharding
from cuqa_jax.config import DecodingSettings
from cuqa_jax.data import packing
from cuqa_jax.model import decoding
from cuqa_jax.model.decoding import Generated, Plugged, Progress
from cuqa_jax.model.encoding import Encoded
from cuqa_jax.model.layers import KeyValues
from cuqa_jax.model.t5 import T5
from cuqa_jax.rows import MAX_QUESTION_TOKENS

_QUESTION_WIDTHS = (32, 128, MAX_QUESTION_TOKENS)
# For each number of slots, the fewest rows for which it is the fastest.
_SLOTS = {1: 1, 8: 2, 32: 13, 128: 80}
_MOST_QUESTION_TOKENS = 16384
# A long cache slows a large batch, so its few long answers start again in a smaller one.
_LARGE, _STEPS_WHEN_LARGE = 128, 32
_SHARE_REFILLED_AT_ONCE = 1 / 8


@functools.partial(jax.jit, static_argnames=("layout", "penalty"), donate_argnames="caches")
def _advance(
    layout: sharding.Layout,
    model: T5,
    plugged: Plugged | None,
    rows: tuple[jax.Array, jax.Array, Progress],
    caches: Any,
    leave: jax.Array,
    penalty: float,
) -> Any:
    return jax.lax.with_sharding_constraint(
        decoding.advance(model, plugged, *rows, caches, leave, penalty), layout.by_rows
    )


def _moved(array: np.ndarray, rows: np.ndarray, into: np.ndarray) -> np.ndarray:
    """`into`, with `array`'s `rows` in its leading corner."""
    into[(slice(len(rows)), *map(slice, array.shape[1:]))] = array[rows]
    return into


class _Decoder:
    """Questions of one width. `_questions` has each slot's place in `spans`, or -1."""

    def __init__(
        self,
        model: T5,
        encoded: Encoded,
        spans: np.ndarray,
        width: int,
        settings: DecodingSettings,
        plugged: Plugged | None,
    ) -> None:
        self._model, self._encoded, self._spans, self._width = model, encoded, spans, width
        self._settings, self._plugged, self._layout = settings, plugged, sharding.Layout.of(model)
        self._blocks = model.arch.num_decoder_layers + (plugged.bank.extra_blocks if plugged else 0)
        self._questions = np.empty(0, int)
        self._states: np.ndarray
        self._progress: Progress

    def _resize(self, slots: int) -> None:
        """Moves the rows at work, if there are any, to so many slots on each device."""
        arch, count, steps = self._model.arch, slots * self._layout.data_shards, self._settings.answer_tokens
        steps = min(steps, _STEPS_WHEN_LARGE) if slots == _LARGE else steps
        shape = (count, arch.num_heads, steps, arch.d_kv)
        fresh = (
            np.full(count, -1),
            np.zeros((count, self._width, arch.d_model), np.float32),
            Progress.start(self._model, np.zeros(count, bool), steps),
            [
                KeyValues(np.zeros(shape, np.float32), np.zeros(shape, np.float32))
                for _ in range(self._blocks)
            ],
        )
        if len(kept := np.flatnonzero(self._questions >= 0)):
            old = (self._questions, self._states, self._progress, self._caches)
            fresh = jax.tree.map(lambda array, into: _moved(sharding.fetch(array), kept, into), old, fresh)
        self._slots, (self._questions, self._states, self._progress, caches) = slots, fresh
        self._caches: list[KeyValues] = self._layout.split(caches)

    def _admit(self, waiting: deque[int]) -> None:
        for slot in np.flatnonzero(self._questions < 0)[: len(waiting)]:
            start, length = self._spans[question := waiting.popleft()]
            self._questions[slot], self._states[slot, :length] = (
                question,
                self._encoded.states[start : start + length],
            )
            self._progress.tokens[slot] = self._model.arch.decoder_start_token_id
            self._progress.steps[slot], self._progress.active[slot] = 0, True

    def _run(self, leave: int) -> None:
        layout, plugged, penalty = self._layout, self._plugged, self._settings.repetition_penalty
        own = plugged and Plugged(plugged.bank, *layout.split(plugged.take(self._questions)[1:]))
        rows = layout.split((self._states, self._spans[self._questions, 1], self._progress))
        progress, self._caches = _advance(
            layout, self._model, own, rows, self._caches, np.int32(leave), penalty
        )
        self._progress = Progress(*(np.array(sharding.fetch(array)) for array in progress))

    def decode(self, questions: list[int]) -> dict[int, Generated]:
        shards, answers = self._layout.data_shards, dict[int, Generated]()
        sizes = [slots for slots in _SLOTS if slots * self._width <= _MOST_QUESTION_TOKENS]
        waiting, too_long = deque(questions), deque[int]()
        self._resize(max(slots for slots in sizes if (_SLOTS[slots] - 1) * shards < len(waiting)))
        while len(answers) < len(questions):
            if self._slots < _LARGE:
                waiting, too_long = too_long + waiting, deque()
            self._admit(waiting)
            # A single slot would save too little to be worth loading its program.
            fewer = max((slots for slots in sizes[1:] if slots < self._slots), default=0)
            self._run(
                int(len(self._questions) * (1 - _SHARE_REFILLED_AT_ONCE)) if waiting else fewer * shards
            )
            for slot in np.flatnonzero((self._questions >= 0) & ~self._progress.active):
                tokens, log_probs, steps, _ = (array[slot] for array in self._progress)
                if tokens[steps] == self._model.arch.eos_token_id or steps == self._settings.answer_tokens:
                    answers[self._questions[slot]] = Generated(
                        tokens[1 : steps + 1].tolist(), log_probs[:steps].tolist()
                    )
                else:
                    too_long.append(self._questions[slot])
                self._questions[slot] = -1
            if (
                fewer
                and not waiting
                and self._progress.active.sum() <= fewer * shards
                and len(answers) < len(questions)
            ):
                self._resize(fewer)
        return answers


def generate(
    model: T5,
    encoded: Encoded,
    questions: np.ndarray,
    settings: DecodingSettings,
    plugged: Plugged | None = None,
) -> list[Generated]:
    """The output for each of the numbered `questions`, as lists. `plugged` has a row for each."""
    spans, answers = encoded.spans[questions], dict[int, Generated]()
    widths = np.array([packing.bucket(length, _QUESTION_WIDTHS) for length in spans[:, 1].tolist()])
    for width in np.unique(widths).tolist():
        # Long questions tend to get long answers, which should not be the last to start.
        own = sorted(np.flatnonzero(widths == width).tolist(), key=lambda i: -spans[i, 1])
        answers |= _Decoder(model, encoded, spans, width, settings, plugged).decode(own)
    return [answers[i] for i in range(len(questions))]
