"""Finishes an output that has begun to repeat itself in one decoder pass, in place of a hundred steps."""

import jax
import jax.numpy as jnp
import numpy as np

from cuqa_jax import sharding
from cuqa_jax.model import decoding
from cuqa_jax.model.decoding import Generated
from cuqa_jax.model.t5 import T5

_LEAST_REPEATED = 4
# A pass costs about five steps of a small batch, so more of them would gain nothing.
_MOST_PASSES = 16


def _repeats(tokens: list[int]) -> np.ndarray:
    """For each distance from 1 on, how many of the last tokens equal those that far before them."""
    backward = np.array(tokens[::-1])
    return np.array([np.append(backward[n:] == backward[:-n], False).argmin() for n in range(1, len(tokens))])


def is_looping(tokens: list[int]) -> bool:
    """Whether `tokens` end with two whole turns of a cycle."""
    return bool((_repeats(tokens) >= np.maximum(np.arange(1, len(tokens)), _LEAST_REPEATED)).any())


@jax.jit
def _choices(model: T5, states: jax.Array, lengths: jax.Array, draft: jax.Array) -> Generated:
    """For a batch of one, greedy decoding's choice at each place, had it followed the draft until then."""
    segments, real = jnp.zeros_like(draft), jnp.arange(states.shape[1]) < lengths[:, None]
    last = model.decode(model.shifted(draft, segments), segments, states, jnp.where(real, 0, -1))
    return decoding.choose(model.logits(last[0]))


def finish(model: T5, states: np.ndarray, length: int, tokens: list[int], most: int) -> Generated:
    """The base model's whole greedy output, which starts with `tokens`.

    Args:
        states: The encoder's, of which the first `length` are real.
    """
    layout, eos = sharding.Layout.of(model), model.arch.eos_token_id
    question = layout.replicate((states[None], np.full(1, length, np.int32)))
    for _ in range(_MOST_PASSES):
        cycle = _repeats(tokens).argmax() + 1
        draft = np.array([[*tokens, *np.resize(tokens[-cycle:], most - len(tokens))]], np.int32)
        chosen, log_probs = map(sharding.fetch, _choices(model.flat(), *question, layout.replicate(draft)))
        # Up to the first new token that differs from the draft, these are the loop's own choices.
        follows = np.append((chosen == draft[0])[len(tokens) : -1], False)
        tokens = tokens + chosen[len(tokens) :][: follows.argmin() + 1].tolist()
        if len(tokens) == most or tokens[-1] == eos:
            return Generated(tokens, log_probs[: len(tokens)].tolist())
    tokens, log_probs = (sharding.fetch(x)[0].tolist() for x in decoding.greedy(model, None, *question, most))
    known = [*tokens[:-1], eos].index(eos) + 1
    return Generated(tokens[:known], log_probs[:known])
