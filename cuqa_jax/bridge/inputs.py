"""What the bridge reads: each candidate behind its sentinel id, with the question."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuqa_jax.bridge.settings import MAX_CANDIDATES, Settings
from cuqa_jax.data.passages import Question
from cuqa_jax.data.tokenizer import Tokenizer
from cuqa_jax.errors import InputError, ModelError
from cuqa_jax.model.layers import AnyArray

# Flan-T5 was tuned on such wording, so its yes and no rank passages before any training.
_ASK = 'Does this passage answer the question "{}"? OPTIONS: - yes - no'
_LEAST_SHARE = 48
_SHORTENED = (
    "The bridge reads only the start of %d of %d candidates, which with their question exceed their share of "
    "input_tokens, %d. The LLM gets them whole."
)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Symbols:
    """The tokens that mean something to the bridge."""

    sentinels: tuple[int, ...]
    yes: int
    no: int

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "Symbols":
        names = [*(f"<extra_id_{i}>" for i in range(MAX_CANDIDATES)), "▁yes", "▁no"]
        if missing := [name for name in names if name not in tokenizer.pieces]:
            raise ModelError(f"This model cannot be a bridge: its tokenizer lacks {missing[0]}.")
        *sentinels, yes, no = map(tokenizer.pieces.index, names)
        return cls(tuple(sentinels), yes, no)


class Inputs(NamedTuple):
    """A text is a candidate with the question, or without `pointwise` the question and all candidates."""

    tokens: AnyArray  # [questions, texts, width], padded with -1
    present: AnyArray  # [questions, candidates]

    def take(self, rows: np.ndarray) -> "Inputs":
        return Inputs(self.tokens[rows], self.present[rows])


def _shares(ask: list[int], passages: list[list[int]], budget: int) -> tuple[int, int]:
    """The question's and a passage's parts of `budget`. Either may use what the other leaves."""
    for_ask = min(len(ask), max(budget // 2, budget - max(map(len, passages), default=0)))
    return for_ask, budget - for_ask


def lay_out(questions: Sequence[Question], tokenizer: Tokenizer, settings: Settings) -> Inputs:
    """Every candidate gets the same share of `input_tokens`, so a long one crowds out no other."""
    sentinels, most = Symbols.of(tokenizer).sentinels, max(1, *(len(q.passages) for q in questions))
    if (share := settings.input_tokens // most) < _LEAST_SHARE:
        raise InputError(f"{most} candidates need input_tokens of at least {most * _LEAST_SHARE}.")

    def encoded(texts: Sequence[str]) -> list[list[int]]:
        # A typed "<extra_id_1>" is text, and must not pose as a candidate.
        typed = set(sentinels)
        return [[tokenizer.unk_id if t in typed else t for t in ids[:-1]] for ids in tokenizer.encode(texts)]

    asks = encoded([(_ASK if settings.pointwise else "{}").format(q.text) for q in questions])
    passages, rows, cut = iter(encoded([p for q in questions for p in q.passages])), [], 0
    for question, ask in zip(questions, asks, strict=True):
        own = [next(passages) for _ in question.passages]
        for_ask, for_passage = _shares(ask, own, share - 2)
        cut += sum(len(passage) > for_passage or len(ask) > for_ask for passage in own)
        marked = [
            [sentinel, *passage[:for_passage]] for sentinel, passage in zip(sentinels, own, strict=False)
        ]
        if settings.pointwise:
            rows.append([[*text, *ask[:for_ask], tokenizer.eos_id] for text in marked])
        else:
            rows.append([[*ask[:for_ask], *itertools.chain(*marked), tokenizer.eos_id]])
    if cut:
        _log.info(_SHORTENED, cut, sum(len(q.passages) for q in questions), share)

    longest = max((len(text) for row in rows for text in row), default=1)
    width = min(32 * math.ceil(longest / 32), share * (1 if settings.pointwise else most))
    tokens = np.full((len(rows), most if settings.pointwise else 1, width), -1, np.int32)
    for row, texts in zip(tokens, rows, strict=True):
        for slots, text in zip(row, texts, strict=False):
            slots[: len(text)] = text
    return Inputs(tokens, np.arange(most) < np.array([[len(q.passages)] for q in questions]))
