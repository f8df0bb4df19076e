"""Fits the verifier's weights to labelled pairs."""

import collections
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm

from cuqa_jax.selector import features, lexicon, verifier
from cuqa_jax.selector.features import Side
from cuqa_jax.selector.fitting.pairs import Example
from cuqa_jax.selector.wording import Wording

_EMBEDDING, _WORD, _BAG, _RELATION, _PAIR = 32, 48, 128, 48, 96
_LEARNED_WORDS = 2600
_LENGTHS = (8, 11, 15, 26)
_BATCH = 256
_FORGETTING = (
    0.15  # How often a pair is shown without learned embeddings, as words outside the templates are.
)

Batch = tuple[Side, Side, np.ndarray]


def _initial_weights(rng: np.random.Generator, vector_width: int) -> dict[str, np.ndarray]:
    layers = {
        "word": (features.FEATURES + 2 * _EMBEDDING, _WORD),
        "phrase": (3 * _WORD, _WORD),
        "share": (_WORD, 1),
        "bag": (_EMBEDDING, _BAG),
        "relation": (_BAG, _RELATION),
        "pair": (4 * _WORD + 1, _PAIR),
        "logit": (_PAIR, 1),
    }
    weights = {
        "projection": rng.normal(0, 0.3, (vector_width, _EMBEDDING)),
        "learned": np.zeros((_LEARNED_WORDS, _EMBEDDING)),
    }
    for name, (inputs, outputs) in layers.items():
        weights[f"{name}.kernel"] = rng.normal(0, inputs**-0.5, (inputs, outputs))
        weights[f"{name}.bias"] = np.full(outputs, 0.01)
    return {name: value.astype(np.float32) for name, value in weights.items()}


def _padded(side: Side, length: int) -> Side:
    def pad(array: np.ndarray) -> np.ndarray:
        widths = [(0, 0), (0, length - array.shape[1])] + [(0, 0)] * (array.ndim - 2)
        return np.pad(array.astype(np.float16 if array.dtype.kind == "f" else np.int32), widths)

    return Side(*map(pad, side))


def make_batches(examples: Iterable[Example]) -> list[Batch]:
    """Full batches of a few lengths. Longer questions and remainders are left out."""
    batches, waiting = [], collections.defaultdict(list)
    for example in examples:
        pair = Wording(example.asked, lexicon.shipped()), Wording(example.stored, lexicon.shipped())
        longest = max(len(wording.words) for wording in pair)
        if length := next((length for length in _LENGTHS if length >= longest), None):
            waiting[length].append((pair, example.same))
            if len(waiting[length]) == _BATCH:
                pairs, labels = zip(*waiting.pop(length), strict=True)
                asked, stored = features.compare(pairs, lexicon.shipped())
                batches.append(
                    (_padded(asked, length), _padded(stored, length), np.array(labels, np.float32))
                )
    return batches


def _loss(weights: verifier.Weights, vectors: jax.Array, batch: Batch, remembered: jax.Array) -> jax.Array:
    def embed(rows: np.ndarray) -> jax.Array:
        known = (rows > 0) & (rows < _LEARNED_WORDS) & remembered[:, None]
        learned = weights["learned"][jnp.minimum(rows, _LEARNED_WORDS - 1)] * known[..., None]
        return vectors[rows] @ weights["projection"] + learned

    sides = [
        side._replace(features=jnp.float32(side.features), present=jnp.float32(side.present))
        for side in batch[:2]
    ]
    logits = verifier.forward(
        jnp, weights, sides, [(embed(side.rows), embed(side.partners)) for side in sides]
    )
    return optax.sigmoid_binary_cross_entropy(logits, batch[2]).mean()


def fit(batches: Sequence[Batch], epochs: int, seed: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    vectors = jnp.asarray(lexicon.shipped().vectors)
    weights = _initial_weights(rng, vectors.shape[1])
    steps = epochs * len(batches)
    schedule = optax.warmup_cosine_decay_schedule(0, 6e-3, steps // 30, steps)
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adamw(schedule, b2=0.99, weight_decay=0.03))
    state = optimizer.init(weights)

    @jax.jit
    def step(weights: verifier.Weights, state: optax.OptState, *inputs: jax.Array) -> tuple:
        loss, gradients = jax.value_and_grad(_loss)(weights, *inputs)
        updates, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state, loss

    with tqdm(range(epochs), "Fitting", unit="epoch") as progress:
        for _ in progress:
            losses = []
            for at in rng.permutation(len(batches)):
                remembered = rng.random(_BATCH) > _FORGETTING
                weights, state, loss = step(weights, state, vectors, batches[at], remembered)
                losses.append(float(loss))
            progress.set_postfix(loss=np.mean(losses))
    return {name: np.asarray(value, np.float16) for name, value in weights.items()}
