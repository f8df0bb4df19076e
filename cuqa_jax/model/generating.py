"""Decodes any number of questions in a few fixed shapes. A finished row hands its slot to the next."""

import functools
import operator
import threading
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from cuqa_jax import sharding
from cuqa_jax.config import DecodingSettings
from cuqa_jax.data import packing
from cuqa_jax.model import decoding, looping
from cuqa_jax.model.decoding import Generated, Plugged, Progress
from cuqa_jax.model.layers import KeyValues
from cuqa_jax.model.t5 import T5
from cuqa_jax.rows import MAX_QUESTION_TOKENS

_QUESTION_WIDTHS = (32, 128, MAX_QUESTION_TOKENS)
# For each number of slots, the fewest rows for which it is the fastest.
_SLOTS = {1: 1, 8: 2, 16: 11, 32: 21, 128: 80}
_MOST_QUESTION_TOKENS = 16384
# A long cache slows a batch. Several slots start with a short one, and the most never get a long one.
_SEVERAL, _LARGE, _SHORT_STEPS = 16, 128, 32
# In those, a long answer starts again later. Near the end of the queue, so many keep their slots instead.
_MOST_PAUSED = 24
_SHARE_REFILLED_AT_ONCE = 1 / 8
# An output is looked at for a cycle after every so many tokens.
_STEPS_BETWEEN_LOOKS = 16

Start = Callable[..., Any]


@functools.partial(jax.jit, static_argnames=("layout", "penalty"), donate_argnames="caches")
def _advance(
    layout: sharding.Layout,
    model: T5,
    plugged: Plugged | None,
    rows: tuple[jax.Array, jax.Array, Progress],
    caches: list[KeyValues],
    until: decoding.Until,
    penalty: float,
) -> Any:
    advanced = decoding.advance(model, plugged, *rows, caches, until, penalty)
    return jax.lax.with_sharding_constraint(advanced, layout.by_rows)


def _moved(array: np.ndarray, rows: np.ndarray, into: np.ndarray) -> np.ndarray:
    """`into`, with what fits of `array`'s `rows` in its leading corner."""
    shared = tuple(map(slice, np.minimum(array.shape, into.shape)[1:]))
    into[(slice(len(rows)), *shared)] = array[(rows, *shared)]
    return into


class _Question(NamedTuple):
    ticket: Any
    states: np.ndarray


class _Slots:
    """The questions of one width: those that wait, and a batch of those at work."""

    def __init__(
        self, model: T5, width: int, settings: DecodingSettings, plugged: Plugged | None, start: Start
    ) -> None:
        self._start = start
        self._model, self._width, self._settings, self._plugged = model, width, settings, plugged
        self._layout = sharding.Layout.of(model)
        self._sizes = [size for size in _SLOTS if size * width <= _MOST_QUESTION_TOKENS]
        self.waiting, self._too_long = deque[_Question](), deque[_Question]()
        self._size, self._steps, self._working = 0, 0, dict[int, _Question]()
        self._rows: tuple[np.ndarray, np.ndarray, Progress]
        self._caches: list[KeyValues]

    def __len__(self) -> int:
        return len(self.waiting) + len(self._too_long) + len(self._working)

    def _resize(self, size: int, steps: int) -> None:
        """Moves the rows at work to `size` slots on each device, with room for `steps` tokens."""
        arch, count = self._model.arch, size * self._layout.data_shards
        blocks = arch.num_decoder_layers + (self._plugged.bank.extra_blocks if self._plugged else 0)
        states = np.zeros((count, self._width, arch.d_model), np.float32)
        shape = (count, arch.num_heads, steps, arch.d_kv)
        rows = states, np.zeros(count, np.int32), Progress.start(self._model, np.zeros(count, bool), steps)
        caches = [KeyValues(np.zeros(shape, np.float32), np.zeros(shape, np.float32)) for _ in range(blocks)]
        if len(kept := np.array(list(self._working))):
            old = (self._rows, self._caches)
            jax.tree.map(lambda array, into: _moved(sharding.fetch(array), kept, into), old, (rows, caches))
        rows[2].active[: len(kept)] = True
        self._size, self._steps, self._working = size, steps, dict(enumerate(self._working.values()))
        self._rows, self._caches = rows, sharding.place(caches, self._layout.by_rows)

    def _fewer(self) -> int:
        """The next smaller size, or 0. A single slot would save too little to be worth its program."""
        return max((size for size in self._sizes[1:] if size < self._size), default=0)

    def _steps_for(self, size: int) -> int:
        long = self._too_long or any(self._rows[2].steps[slot] >= _SHORT_STEPS for slot in self._working)
        most = self._settings.answer_tokens
        return min(most, _SHORT_STEPS) if size == _LARGE or (size >= _SEVERAL and not long) else most

    def _fit(self) -> None:
        shards, size = self._layout.data_shards, self._size
        sizes = [other for other in self._sizes if other < _LARGE or not size]
        if (best := max(other for other in sizes if (_SLOTS[other] - 1) * shards < len(self))) > size:
            size = best
        elif self._fewer() and len(self.waiting) + len(self._working) <= self._fewer() * shards:
            size = self._fewer()
        if size != self._size or self._steps_for(size) > self._steps:
            self._resize(size, self._steps_for(size))

    def warm(self) -> None:
        """Compiles every shape that a batch can take."""
        most = self._settings.answer_tokens
        for size in self._sizes:
            for steps in {self._steps_for(size), most if size < _LARGE else self._steps_for(size)}:
                self._resize(size, steps)
                self._run(0)
        if most > _STEPS_BETWEEN_LOOKS:
            looping.finish(self._model, self._rows[0][0], 1, [0] * _STEPS_BETWEEN_LOOKS, most)

    def _admit(self) -> None:
        states, lengths, progress = self._rows
        if self._size < _LARGE:
            self.waiting, self._too_long = self._too_long + self.waiting, deque()
        for slot in [slot for slot in range(len(states)) if slot not in self._working][: len(self.waiting)]:
            question = self._working[slot] = self.waiting.popleft()
            states[slot, : len(question.states)], lengths[slot] = question.states, len(question.states)
            progress.tokens[slot] = self._model.arch.decoder_start_token_id
            progress.steps[slot], progress.active[slot] = 0, True

    def _run(self, steps: int) -> None:
        layout, (states, lengths, progress), plugged = self._layout, self._rows, self._plugged
        if plugged:
            tickets = [self._working[i].ticket if i in self._working else 0 for i in range(len(states))]
            plugged = Plugged(plugged.bank, *layout.split(plugged.take(np.array(tickets))[1:]))
        taken = (
            len(states) * (1 - _SHARE_REFILLED_AT_ONCE)
            if self.waiting
            else self._fewer() * layout.data_shards
        )
        paused = len(self._working) - progress.active.sum()
        until = decoding.Until(np.int32(taken - paused), np.int32(steps))
        penalty = self._settings.repetition_penalty
        moved, self._caches = _advance(
            layout, self._model.flat(), plugged, layout.split(self._rows), self._caches, until, penalty
        )
        self._rows = states, lengths, Progress(*(np.array(sharding.fetch(array)) for array in moved))

    def _output(self, slot: int, before: int) -> Any:
        """The slot's output, if it is complete. It had `before` tokens at the last look."""
        (states, lengths, progress), most = self._rows, self._settings.answer_tokens
        length = progress.steps[slot]
        tokens = progress.tokens[slot, 1 : length + 1].tolist()
        if tokens[-1] == self._model.arch.eos_token_id or length == most:
            return Generated(tokens, progress.log_probs[slot, :length].tolist())
        due = before // _STEPS_BETWEEN_LOOKS < length // _STEPS_BETWEEN_LOOKS
        plain = not self._plugged and self._settings.repetition_penalty == 1
        if due and plain and looping.is_looping(tokens):
            return self._start(looping.finish, self._model, states[slot].copy(), lengths[slot], tokens, most)
        return None

    def advance(self, steps: int) -> dict[Any, Generated]:
        self._fit()
        self._admit()
        before = self._rows[2].steps
        self._run(steps)
        progress, finished = self._rows[2], {}
        room_to_pause = _MOST_PAUSED if len(self.waiting) < len(progress.active) else 0
        for slot in list(self._working):
            if output := self._output(slot, before[slot]):
                finished[self._working.pop(slot).ticket], progress.active[slot] = output, False
            elif not progress.active[slot] and (room_to_pause := room_to_pause - 1) < 0:
                self._too_long.append(self._working.pop(slot))
        return finished


def warm(model: T5, settings: DecodingSettings) -> None:
    """Compiles the base model's decoding of questions of ordinary length."""
    _Slots(model, _QUESTION_WIDTHS[0], settings, None, operator.call).warm()


class Decoder:
    """Takes questions at any time, each under a ticket: with `plugged`, its row there.

    `start` runs the function that finishes a looping output, and what it returns stands for that output.
    """

    def __init__(
        self,
        model: T5,
        settings: DecodingSettings,
        plugged: Plugged | None = None,
        start: Start = operator.call,
    ) -> None:
        self._new_slots = lambda width: _Slots(model, width, settings, plugged, start)
        self._by_width: dict[int, _Slots] = {}

    def __len__(self) -> int:
        return sum(map(len, self._by_width.values()))

    def add(self, ticket: Hashable, states: np.ndarray) -> None:
        """`states` are the encoder's for one question."""
        if (width := packing.bucket(len(states), _QUESTION_WIDTHS)) not in self._by_width:
            self._by_width[width] = self._new_slots(width)
        self._by_width[width].waiting.append(_Question(ticket, states))

    def advance(self, steps: int = _STEPS_BETWEEN_LOOKS) -> dict[Any, Generated]:
        """Decodes at most `steps` tokens further, and gives the outputs that are complete, as lists."""
        finished = {
            ticket: one for slots in self._by_width.values() for ticket, one in slots.advance(steps).items()
        }
        self._by_width = {width: slots for width, slots in self._by_width.items() if len(slots)}
        return finished


def generate(
    model: T5, states: list[np.ndarray], settings: DecodingSettings, plugged: Plugged | None = None
) -> list[Generated]:
    """The output for each question, given its encoder states. `plugged` has a row for each."""
    # On a CPU, a step's small operations leave cores idle, which a second batch and the drafts fill.
    one_cpu = sharding.Layout.of(model).mesh.size == 1 and jax.default_backend() == "cpu"
    pool, over = ThreadPoolExecutor(2), threading.Event()

    def decode(rows: list[int]) -> dict[int, Any]:
        decoder, outputs = Decoder(model, settings, plugged, pool.submit if one_cpu else operator.call), {}
        for row in rows:
            decoder.add(row, states[row])
        while len(decoder) and not over.is_set():
            outputs |= decoder.advance()
        return outputs

    # Long questions tend to get long answers, which should not be the last to start.
    rows = sorted(range(len(states)), key=lambda row: -len(states[row]))
    try:
        if one_cpu and len(rows) >= 2 * _SLOTS[_LARGE]:
            other = pool.submit(decode, rows[1::2])
            outputs = decode(rows[::2]) | other.result()
        else:
            outputs = decode(rows)
        return [one.result() if isinstance(one, Future) else one for _, one in sorted(outputs.items())]
    finally:
        over.set()
        pool.shutdown(cancel_futures=True)
