"""The bridge's network: a T5 whose decoder writes candidates' ids, or the end."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cuqa_jax.bridge.inputs import Inputs, Symbols
from cuqa_jax.bridge.settings import MAX_CANDIDATES
from cuqa_jax.model import seq2seq
from cuqa_jax.model.decoding import Stepper
from cuqa_jax.model.layers import MASKED, AnyArray
from cuqa_jax.model.t5 import T5

# The head starts from nothing, so it must move further than the T5 at the same learning rate.
_HEAD_GAIN, _RANK_GAIN = 2560.0, 100.0
# Before training, the bridge writes each passage that is likelier than e⁻² to be the one, once.
_END_LOGIT, _REPEAT_LOGIT = -2.0, -6.0


class Weights(NamedTuple):
    """`head` holds `ids`, a row for each id, for a repeat and for the end; and `ranks`, a bias for each."""

    model: T5
    head: dict[str, Any]


def new_head(model: T5) -> dict[str, np.ndarray]:
    return {
        "ids": np.zeros((MAX_CANDIDATES + 2, model.arch.d_model), np.float32),
        "ranks": np.zeros(MAX_CANDIDATES, np.float32),
    }


class Written(NamedTuple):
    """Sequences for each question. The id after the last candidate's is the end, and fills the rest."""

    ids: AnyArray  # [questions, sequences, candidates]
    log_probs: AnyArray  # [questions, sequences]
    entropies: AnyArray  # [questions, sequences]
    relevance: AnyArray  # [questions, candidates]: point-wise logits


@dataclasses.dataclass(frozen=True)
class Policy:
    """Called with weights, inputs and noise, it writes at each step the id with the most logit plus noise.

    Noise is [questions, sequences, candidates, candidates + 1]. Zeros decode greedily, Gumbel noise samples,
    and a large one-hot forces a sequence. Absent candidates cannot be written.
    """

    symbols: Symbols
    pointwise: bool
    dtype: str

    def __call__(self, weights: Weights, inputs: Inputs, noise: jax.Array) -> Written:
        model, (rows, count) = seq2seq.in_precision(weights.model, self.dtype), inputs.present.shape
        tokens = inputs.tokens.reshape(-1, inputs.tokens.shape[-1])
        segments = jnp.where(tokens >= 0, 0, -1)
        states = model.encode(jnp.maximum(tokens, 0), segments)

        relevance = jnp.tile(
            _RANK_GAIN * weights.head["ranks"][:count] - np.log1p(np.arange(count)), (rows, 1)
        )
        if self.pointwise:
            relevance += self._yes_over_no(model, states, segments).reshape(rows, count)
        relevance = jnp.where(inputs.present, relevance, MASKED)
        # A 0 stands for "none of them", so that poor candidates stay unlikely however they compare.
        pointers = jax.nn.log_softmax(jnp.pad(relevance, ((0, 0), (0, 1))))[:, :count]

        # The decoder reads all texts at once, with their padding moved to the end.
        padding = (segments < 0).reshape(rows, -1)
        order = jnp.argsort(padding, axis=1, stable=True)[..., None]
        joined = jnp.take_along_axis(states.reshape(rows, -1, states.shape[-1]), order, axis=1)
        stepper = Stepper(model, joined, (~padding).sum(axis=1), count)
        write = functools.partial(self._write, model, weights.head["ids"], stepper, pointers)
        return Written(*jax.vmap(write, in_axes=1, out_axes=1)(noise), relevance)

    def _yes_over_no(self, model: T5, states: jax.Array, segments: jax.Array) -> jax.Array:
        start = jnp.full((len(states), 1), model.arch.decoder_start_token_id)
        last = model.decode(start, jnp.zeros_like(start), states, segments)
        logits = model.logits(last[:, 0], jnp.array([self.symbols.yes, self.symbols.no]))
        return logits[:, 0] - logits[:, 1]

    def _write(
        self, model: T5, head: jax.Array, stepper: Stepper, pointers: jax.Array, noise: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """One sequence for each question: its ids, log-probability and entropy."""
        rows, count = pointers.shape
        tokens = jnp.array([*self.symbols.sentinels[:count], model.arch.eos_token_id])

        def advance(state: Any, step: jax.Array) -> tuple[Any, Any]:
            token, written, caches = state
            x, caches = stepper(token, step, caches)
            x = jax.nn.standardize(model.decoder_norm(x))
            own = jnp.matmul(x, head.T, precision="highest") * (_HEAD_GAIN / x.shape[-1])
            of_ids = pointers + own[:, :count] + written[:, :count] * (own[:, -2:-1] + _REPEAT_LOGIT)
            of_ids = jnp.where(written[:, count:], MASKED, of_ids)
            log_probs = jax.nn.log_softmax(jnp.hstack([of_ids, own[:, -1:] + _END_LOGIT]))
            chosen = (log_probs + noise[:, step]).argmax(axis=-1)
            is_chosen = jnp.arange(count + 1) == chosen[:, None]
            entropy = -jnp.sum(jnp.exp(log_probs) * log_probs, axis=-1, where=log_probs > MASKED / 2)
            return (tokens[chosen], written | is_chosen, caches), (
                chosen,
                jnp.sum(log_probs, axis=-1, where=is_chosen),
                entropy,
            )

        start = jnp.full(rows, model.arch.decoder_start_token_id)
        state = (start, jnp.zeros((rows, count + 1), bool), stepper.empty_caches)
        ids, log_probs, entropies = jax.lax.scan(advance, state, jnp.arange(count))[1]
        return ids.T, log_probs.sum(axis=0), entropies.sum(axis=0)
