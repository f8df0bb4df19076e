"""Fits the word vectors of the topic part of a key."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cuqa_jax.selector import keys, lexicon
from cuqa_jax.selector.wording import Wording

_LEARNED_WORDS = 2200
_LENGTH = 16
_BATCH = 256
_STEPS = 1500
_SHARPNESS = 8


def _rows(question: str) -> list[int]:
    wording = Wording(question, lexicon.shipped())
    pairs = zip(wording.words, wording.capitals, strict=True)
    rows = [word.codes.row for word, capital in pairs if keys.topic_weight(word, capital)]
    return (rows + [0] * _LENGTH)[:_LENGTH]


def _loss(learned: jax.Array, vectors: jax.Array, rows: jax.Array) -> jax.Array:
    """Each wording should pick its partner out of the batch."""
    known = (rows > 0) & (rows < _LEARNED_WORDS)
    sums = (vectors[rows] + learned[jnp.minimum(rows, _LEARNED_WORDS - 1)] * known[..., None]).sum(2)
    units = sums / jnp.sqrt((sums**2).sum(-1, keepdims=True) + 1e-6)
    logits = _SHARPNESS * units[:, 0] @ units[:, 1].T
    return optax.softmax_cross_entropy_with_integer_labels(logits, jnp.arange(len(rows))).mean()


def fit(pairs: Sequence[tuple[str, str]], seed: int) -> np.ndarray:
    """What to add to the vectors of the lexicon's first words."""
    rng = np.random.default_rng(seed)
    rows = np.array([[_rows(question) for question in pair] for pair in pairs], np.int32)
    vectors = jnp.asarray(lexicon.shipped().vectors[:, : keys.TOPIC_WIDTH])
    learned = jnp.zeros((_LEARNED_WORDS, keys.TOPIC_WIDTH))
    # The decay keeps the learned words on the scale of those that no template uses.
    optimizer = optax.adamw(optax.cosine_decay_schedule(5e-3, _STEPS), weight_decay=0.8)
    state = optimizer.init(learned)

    @jax.jit
    def step(learned: jax.Array, state: optax.OptState, vectors: jax.Array, rows: jax.Array) -> tuple:
        updates, state = optimizer.update(jax.grad(_loss)(learned, vectors, rows), state, learned)
        return optax.apply_updates(learned, updates), state

    for _ in range(_STEPS):
        learned, state = step(learned, state, vectors, rows[rng.integers(len(rows), size=_BATCH)])
    return np.asarray(learned, np.float16)
