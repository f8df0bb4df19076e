"""A small network that gives the probability that a question asks what a stored one asks."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl

from cuqa_jax.selector import assets, features, lexicon, twins
from cuqa_jax.selector.features import Pair, Side

FILE = assets.FOLDER / "verifier.npz"
_PRIOR_LOGIT = 0.7  # Near-twins are rarer among real questions than among the fitted pairs.
_SHARED_NAME_LOGIT = 1.0  # Few different questions are asked about one named subject.
_REPLACED_PHRASE_LOGIT = -2.5  # People seldom reword so, but two facts of one file often differ so.
_HOPELESS_LOGIT = -4.5
_TWIN_SCALE = 0.01

Weights = Mapping[str, Any]


def _dense(weights: Weights, name: str, inputs: Any) -> Any:
    kernel = weights[f"{name}.kernel"]
    outputs = inputs.reshape(-1, len(kernel)) @ kernel + weights[f"{name}.bias"]
    return outputs.reshape(*inputs.shape[:-1], -1)


def _summarise(xp: Any, weights: Weights, side: Side, own: Any, partner: Any) -> tuple[Any, Any]:
    """One question's evidence against a match, and a unit vector for what it asks about its subject."""
    present = side.present[..., None]
    inputs = xp.concatenate([side.features, own, own * partner], axis=-1)
    word = xp.maximum(_dense(weights, "word", inputs), 0) * present
    edge = xp.zeros_like(word[:, :1])
    before, after = xp.concatenate([edge, word[:, :-1]], axis=1), xp.concatenate([word[:, 1:], edge], axis=1)
    phrase = _dense(weights, "phrase", xp.concatenate([before, word, after], axis=-1))
    phrase = (word + xp.maximum(phrase, 0)) * present
    share = (1 + xp.tanh(_dense(weights, "share", phrase))) * present
    relation = _dense(weights, "relation", xp.maximum(_dense(weights, "bag", (share * own).sum(1)), 0))
    relation = relation / xp.sqrt((relation**2).sum(-1, keepdims=True) + 1e-6)
    # Capped, so that the agreement of a very long question counts no more than that of a fitted one.
    total = phrase.sum(1) / xp.maximum(8, present.sum(1) / 2)
    return xp.concatenate([phrase.max(1), total], axis=-1), relation


def forward(xp: Any, weights: Weights, sides: Sequence[Side], vectors: Sequence[tuple[Any, Any]]) -> Any:
    """The logit of each pair. `xp` is NumPy to answer, which compiles nothing, and `jax.numpy` to fit.

    Args:
        sides: The asked questions, then the stored ones.
        vectors: For each side, the embeddings of its `rows` and of its `partners`.
    """
    (asked, asked_relation), (stored, stored_relation) = (
        _summarise(xp, weights, side, *embedded) for side, embedded in zip(sides, vectors, strict=True)
    )
    agreement = (asked_relation * stored_relation).sum(-1, keepdims=True)
    hidden = xp.maximum(_dense(weights, "pair", xp.concatenate([asked, stored, 4 * agreement], axis=-1)), 0)
    return _dense(weights, "logit", hidden)[:, 0]


class Verifier:
    """Several fitted networks, whose mean logit varies less than one's, with the rules for near-twins."""

    def __init__(self, path: Path = FILE) -> None:
        self.lexicon = lexicon.shipped()
        with np.load(path) as file:
            stacked = {name: file[name].astype(np.float32) for name in file.files}
        self._networks = [
            dict(zip(stacked, arrays, strict=True)) for arrays in zip(*stacked.values(), strict=True)
        ]
        self._threads = threadpoolctl.ThreadpoolController()
        self._embeddings = self.lexicon.vectors @ stacked["projection"]
        self._embeddings[:, : stacked["learned"].shape[1]] += stacked["learned"]

    def logits(self, pairs: Sequence[Pair]) -> np.ndarray:
        logits = np.full(len(pairs), _PRIOR_LOGIT)
        for batch in features.batches(pairs):
            sides = features.compare([pairs[position] for position in batch], self.lexicon)
            for weights, embedding in zip(self._networks, self._embeddings, strict=True):
                vectors = [(embedding[side.rows], embedding[side.partners]) for side in sides]
                logits[batch] += forward(np, weights, sides, vectors) / len(self._networks)
        return logits

    def probabilities(self, pairs: Sequence[Pair], wary: bool = False) -> np.ndarray:
        """For each (asked, stored) pair, the probability that the stored question's answer is wanted.

        Args:
            wary: Gives no credit for a shared name, for decisions that cost more when wrong.
        """
        # BLAS's idle threads spin, and would take a core from the T5 that runs next.
        with self._threads.limit(limits=1, user_api="blas"):
            logits = self.logits(pairs)
        scales = np.ones_like(logits)
        for at in np.flatnonzero(logits > _HOPELESS_LOGIT).tolist():
            a, b = pairs[at]
            if twins.are_twins(a, b, self.lexicon):
                scales[at] = _TWIN_SCALE
            elif twins.one_phrase_replaced(a, b, self.lexicon):
                logits[at] += _REPLACED_PHRASE_LOGIT
            elif not wary and a.has_names_of(b):
                logits[at] += _SHARED_NAME_LOGIT
        return scales * (1 + np.tanh(logits / 2)) / 2


@functools.cache
def shipped() -> Verifier:
    return Verifier()
