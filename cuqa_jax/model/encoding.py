"""Runs the frozen encoder once for each question, and keeps its states without padding."""

import dataclasses
import itertools
import tempfile
from collections.abc import Callable, Iterable, Sequence

import jax
import numpy as np

from cuqa_jax import sharding
from cuqa_jax.caches import cache_root
from cuqa_jax.data import packing
from cuqa_jax.model.t5 import T5
from cuqa_jax.rows import MAX_QUESTION_TOKENS

MAX_STATE_BYTES_IN_MEMORY = 1 << 30

_WIDTHS = ((64,), (MAX_QUESTION_TOKENS,))
_BATCH_TOKENS = (64, 256, 512, 1024)
_ONE_QUESTION = ((16,), (32,))

_encode = jax.jit(T5.encode)


@dataclasses.dataclass(frozen=True)
class Encoded(packing.Ragged):
    """Questions with the encoder's last state for each token: [tokens, d_model]."""

    states: np.ndarray

    def of_each(self, questions: Iterable[int]) -> list[np.ndarray]:
        return [self.states[self.offsets[i] : self.offsets[i + 1]] for i in questions]


def _allocate(tokens: int, width: int) -> np.ndarray:
    if tokens * width * 4 <= MAX_STATE_BYTES_IN_MEMORY:
        return np.empty((tokens, width), np.float32)
    # Not in the system's temporary folder, which is often memory too.
    with tempfile.TemporaryFile(dir=cache_root()) as spill:
        return np.memmap(spill, np.float32, "w+", shape=(tokens, width))


def begin(model: T5, questions: Sequence[Sequence[int]]) -> Callable[[], Encoded]:
    """Sets the devices to work on the first batch, and returns a function that does the rest."""
    tokens, layout = packing.Ragged.of(questions), sharding.Layout.of(model)
    states, spans = _allocate(len(tokens.ids), model.arch.d_model), tokens.spans
    sizes = [count * layout.data_shards for count in _BATCH_TOKENS]

    def start(bins: packing.Bins, widths: Sequence[int]) -> tuple[np.ndarray, np.ndarray, jax.Array]:
        positions, items = packing.lay_out(bins, spans, widths[0])
        return positions, items >= 0, _encode(model, *layout.split((tokens.ids[positions], items)))

    batches = packing.pack_batches(spans[:, 1:], _WIDTHS, sizes, layout.data_shards, _ONE_QUESTION)
    started = sharding.one_ahead(itertools.starmap(start, batches))

    def finish() -> Encoded:
        for positions, real, encoded in started:
            states[positions[real]] = sharding.fetch(encoded)[real]
        return Encoded(tokens.ids, tokens.offsets, states)

    return finish


def encode(model: T5, questions: Sequence[Sequence[int]]) -> Encoded:
    return begin(model, questions)()
