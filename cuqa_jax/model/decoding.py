"""Greedy decoding: one compiled loop with a cache."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cuqa_jax import sharding
from cuqa_jax.config import DecodingSettings
from cuqa_jax.data import packing
from cuqa_jax.model import layers
from cuqa_jax.model.encoding import Encoded
from cuqa_jax.model.lora import Bank
from cuqa_jax.model.t5 import T5
from cuqa_jax.rows import MAX_QUESTION_TOKENS

_QUESTION_WIDTHS = (32, 128, MAX_QUESTION_TOKENS)
_BATCH_SIZES = (1, 8, 64)
_MAX_BATCH_QUESTION_TOKENS = 8192
# Most answers end early, and should not wait for a batch's one long answer.
_FIRST_TRY_STEPS = 32


class Plugged(NamedTuple):
    """A bank, with a gate and a code for each question."""

    bank: Bank
    gates: layers.AnyArray
    codes: layers.AnyArray

    def take(self, rows: np.ndarray) -> "Plugged":
        return Plugged(self.bank, self.gates[rows], self.codes[rows])


class _State(NamedTuple):
    step: jax.Array
    tokens: jax.Array  # [batch, steps + 1], after the start token
    finished: jax.Array
    caches: list[layers.KeyValues]


@functools.partial(jax.jit, static_argnames=("steps", "penalty"))
def _greedy(
    model: T5, plugged: Plugged | None, states: jax.Array, lengths: jax.Array, steps: int, penalty: float
) -> jax.Array:
    arch, batch = model.arch, len(states)
    rows = jnp.arange(batch)[:, None]
    questions = [block.cross_attention.key_values(states) for block in model.decoder_blocks]
    question_bias = jnp.where(jnp.arange(states.shape[1]) < lengths[:, None, None, None], 0.0, layers.MASKED)
    positions = model.decoder_bias(steps)
    adapters = plugged and plugged.bank.adapters(
        plugged.gates[:, None], plugged.codes[:, None], model.embedding.dtype
    )

    def advance(state: _State) -> _State:
        x = model.embed(state.tokens[:, state.step, None])
        bias = positions[:, state.step, None]
        caches = []
        for i, block in enumerate(model.decoder_blocks):
            adapter = adapters[i] if adapters else None
            x, cache = block(x, bias, questions[i], question_bias, adapter, state.caches[i], state.step)
            caches.append(cache)
        logits = model.logits(x)[:, 0]
        if penalty != 1:
            seen = logits[rows, state.tokens]
            logits = logits.at[rows, state.tokens].set(jnp.where(seen < 0, seen * penalty, seen / penalty))
        chosen = logits.argmax(axis=-1)
        finished = state.finished | (chosen == arch.eos_token_id)
        return _State(state.step + 1, state.tokens.at[:, state.step + 1].set(chosen), finished, caches)

    empty = jnp.zeros((batch, arch.num_heads, steps, arch.d_kv))
    start = _State(
        jnp.int32(0),
        jnp.full((batch, steps + 1), arch.decoder_start_token_id),
        lengths == 0,
        [layers.KeyValues(empty, empty) for _ in model.decoder_blocks],
    )
    end = jax.lax.while_loop(lambda state: (state.step < steps) & ~state.finished.all(), advance, start)
    return end.tokens[:, 1:]


def generate(
    model: T5,
    encoded: Encoded,
    questions: np.ndarray,
    settings: DecodingSettings,
    plugged: Plugged | None = None,
) -> list[list[int]]:
    """The greedy tokens for each of the numbered `questions`. Without an end token, it hit the limit."""
    eos, layout = model.arch.eos_token_id, sharding.Layout.of(model)
    spans = encoded.spans[questions]
    answers: list[list[int]] = [[] for _ in questions]
    waiting = np.argsort(-spans[:, 1], kind="stable")
    first_try = _FIRST_TRY_STEPS if len(questions) > _BATCH_SIZES[1] else settings.answer_tokens
    for steps in sorted({min(first_try, settings.answer_tokens), settings.answer_tokens}):
        queue = waiting
        while len(queue):
            width = packing.bucket(spans[queue[0], 1], _QUESTION_WIDTHS)
            sizes = [n * layout.data_shards for n in _BATCH_SIZES if n * width <= _MAX_BATCH_QUESTION_TOKENS]
            size = packing.bucket(len(queue), sizes)
            taken, queue = queue[:size], queue[size:]
            positions, items = packing.lay_out(packing.filled([[i] for i in taken], size, 1), spans, width)
            own = plugged and Plugged(plugged.bank, *layout.split(plugged.take(items[:, 0])[1:]))
            states, lengths = layout.split((encoded.states[positions], (items >= 0).sum(axis=1)))
            tokens = _greedy(model, own, states, lengths, steps, settings.repetition_penalty)
            for i, answer in zip(taken, sharding.fetch(tokens).tolist(), strict=False):
                answers[i] = answer[: answer.index(eos) + 1] if eos in answer else answer
        waiting = np.array([i for i in waiting if answers[i][-1] != eos], int)
    return answers
