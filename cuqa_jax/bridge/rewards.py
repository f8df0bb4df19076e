"""Scores of an LLM's reply against the accepted answers, from 0 to 1."""

import collections
import functools
from collections.abc import Callable, Sequence

from cuqa_jax.bridge.extra import library
from cuqa_jax.metrics import exact_match, normalize

Reward = Callable[[str, Sequence[str]], float]


def token_f1(reply: str, answers: Sequence[str]) -> float:
    """SQuAD's F1 of words, against the answer that suits best."""
    said = collections.Counter(normalize(reply).split())
    wanted = (collections.Counter(normalize(answer).split()) for answer in answers)
    return max(2 * (said & words).total() / max(said.total() + words.total(), 1) for words in wanted)


def _bleu(sentence_bleu: Callable[..., object], reply: str, answers: Sequence[str]) -> float:
    return min(sentence_bleu(reply, list(answers)).score / 100, 1.0)  # type: ignore[attr-defined]


def named(name: str) -> Reward:
    if name == "bleu":
        return functools.partial(_bleu, library("sacrebleu").sentence_bleu)
    return token_f1 if name == "f1" else exact_match
