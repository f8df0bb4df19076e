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
from cuqa_jax.model.plugins import Bank
from cuqa_jax.model.probes import NO_PROBE
from cuqa_jax.model.t5 import NO_PLUG, T5, Plug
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


class Stepper:
    """Runs the decoder a token at a time, inside a compiled function, for up to `steps` tokens.

    `states` are the encoder's, [batch, width, d_model], of which each row has `lengths` real ones.
    """

    def __init__(
        self, model: T5, states: jax.Array, lengths: jax.Array, steps: int, plug: Plug = NO_PLUG
    ) -> None:
        self._model, self._plug, self._blocks = model, plug, model.blocks_with(plug)
        self._questions = [block.cross_attention.key_values(states) for block in self._blocks]
        real = jnp.arange(states.shape[1]) < lengths[:, None, None, None]
        self._question_bias, self._positions = jnp.where(real, 0.0, layers.MASKED), model.decoder_bias(steps)
        empty = jnp.zeros((len(states), model.arch.num_heads, steps, model.arch.d_kv))
        self.empty_caches = [layers.KeyValues(empty, empty) for _ in self._blocks]

    def __call__(
        self, tokens: jax.Array, step: jax.Array, caches: list[layers.KeyValues]
    ) -> tuple[jax.Array, list[layers.KeyValues]]:
        """The [batch, d_model] last states after reading one more token a row, and the new caches."""
        caches, bias = list(caches), self._positions[:, step, None]

        def run(i: int, x: jax.Array) -> jax.Array:
            x, caches[i] = self._blocks[i](
                x, bias, self._questions[i], self._question_bias, self._plug.adapter(i), caches[i], step
            )
            return x

        return self._model.through_decoder(self._model.embed(tokens[:, None]), self._plug, run)[:, 0], caches


class Generated(NamedTuple):
    """Greedy tokens, each with its log-probability. Without an end token, generation hit the limit."""

    tokens: layers.AnyArray
    log_probs: layers.AnyArray


class _State(NamedTuple):
    step: jax.Array
    tokens: jax.Array  # [batch, steps + 1], after the start token
    log_probs: jax.Array
    finished: jax.Array
    caches: list[layers.KeyValues]


@functools.partial(jax.jit, static_argnames=("steps", "penalty"))
def greedy(
    model: T5,
    plugged: Plugged | None,
    states: jax.Array,
    lengths: jax.Array,
    steps: int,
    penalty: float = 1.0,
) -> Generated:
    """[batch, steps] arrays. What follows a row's end token means nothing."""
    arch, rows, plug = model.arch, jnp.arange(len(states))[:, None], NO_PLUG
    if plugged:
        plug = plugged.bank.opened(model, plugged.gates[:, None], plugged.codes[:, None], NO_PROBE)
    stepper = Stepper(model, states, lengths, steps, plug)

    def advance(state: _State) -> _State:
        x, caches = stepper(state.tokens[:, state.step], state.step, state.caches)
        logits = model.logits(x)
        if penalty != 1:
            seen = logits[rows, state.tokens]
            logits = logits.at[rows, state.tokens].set(jnp.where(seen < 0, seen * penalty, seen / penalty))
        chosen = logits.argmax(axis=-1)
        return _State(
            state.step + 1,
            state.tokens.at[:, state.step + 1].set(chosen),
            state.log_probs.at[:, state.step].set(logits.max(axis=-1) - jax.nn.logsumexp(logits, axis=-1)),
            state.finished | (chosen == arch.eos_token_id),
            caches,
        )

    tokens = jnp.full((len(states), steps + 1), arch.decoder_start_token_id)
    start = _State(jnp.int32(0), tokens, jnp.zeros((len(states), steps)), lengths == 0, stepper.empty_caches)
    end = jax.lax.while_loop(lambda state: (state.step < steps) & ~state.finished.all(), advance, start)
    return Generated(end.tokens[:, 1:], end.log_probs)


def generate(
    model: T5,
    encoded: Encoded,
    questions: np.ndarray,
    settings: DecodingSettings,
    plugged: Plugged | None = None,
) -> list[Generated]:
    """The output for each of the numbered `questions`, as lists."""
    eos, layout = model.arch.eos_token_id, sharding.Layout.of(model)
    spans = encoded.spans[questions]
    answers = [Generated([], [])] * len(questions)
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
            batch = greedy(model, own, states, lengths, steps, settings.repetition_penalty)
            for i, tokens, log_probs in zip(
                taken, *(sharding.fetch(x).tolist() for x in batch), strict=False
            ):
                length = tokens.index(eos) + 1 if eos in tokens else steps
                answers[i] = Generated(tokens[:length], log_probs[:length])
        waiting = np.array([i for i in waiting if answers[i].tokens[-1] != eos], int)
    return answers
