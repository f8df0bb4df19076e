"""T5's span corruption. Texts are joined and cut into windows of one length, so no batch has padding."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from cuqa_jax.data import packing
from cuqa_jax.errors import InputError, ModelError
from cuqa_jax.model import seq2seq
from cuqa_jax.model.backbone import Backbone

NOISE = 0.15
MEAN_SPAN = 3

_LEAST_TOKENS = 8
_TEXTS_AT_ONCE = 10_000


class Windows(seq2seq.Examples):
    """Examples of one length, which take a row each."""

    @functools.cached_property
    def widths(self) -> tuple[int, int]:
        return int(self.inputs.offsets[1]), int(self.targets.offsets[1])

    def plan(self, order: np.ndarray, size: int, multiple: int = 1) -> list[packing.Bins]:
        rows, size = order[:, None].tolist(), min(size, len(order))
        return [packing.filled(rows[i : i + size], size, multiple) for i in range(0, len(rows), size)]

    def batches(self, size: int, multiple: int) -> list[seq2seq.Batch]:
        return [self.batch(bins) for bins in self.plan(np.arange(len(self)), size, multiple)]


def _sentinels(backbone: Backbone) -> np.ndarray:
    """The ids of `<extra_id_0>` onwards, or for a tokenizer without them, the embedding's spare rows."""
    tokenizer = backbone.tokenizer
    named = tokenizer.encode([f"<extra_id_{number}>" for number in range(100)])
    ids = [tokens[0] for tokens in named if len(tokens) == 2 and tokens[0] != tokenizer.unk_id]
    return np.array(ids or range(backbone.model.arch.vocab_size - 1, len(tokenizer.pieces) - 1, -1), np.int32)


def _partitions(random: np.random.Generator, rows: int, total: int, parts: int) -> np.ndarray:
    """[rows, parts] positive lengths that add up to `total` in each row."""
    cuts = np.sort(random.random((rows, total - 1)).argsort(axis=1)[:, : parts - 1], axis=1) + 1
    return np.diff(cuts, prepend=0, append=total, axis=1)


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Texts as one stream of tokens, so that where the lines of a file break makes no difference."""

    tokens: np.ndarray
    length: int
    sentinels: np.ndarray
    end: int

    @classmethod
    def of(cls, backbone: Backbone, texts: Sequence[str], length: int) -> "Corpus":
        tokenizer, sentinels, pieces = backbone.tokenizer, _sentinels(backbone), [np.empty(0, np.int32)]
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            encoded = tokenizer.encode(texts[start : start + _TEXTS_AT_ONCE])
            pieces.append(np.fromiter(itertools.chain.from_iterable(ids[:-1] for ids in encoded), np.int32))
        tokens = np.concatenate(pieces)
        tokens[np.isin(tokens, sentinels)] = tokenizer.unk_id  # a typed sentinel is text
        if len(tokens) < _LEAST_TOKENS:
            raise InputError(
                f"The text is too short: it has {len(tokens)} tokens, and needs {_LEAST_TOKENS}."
            )
        # A word of unknown characters is a space and <unk>, so such text is only half <unk>.
        if (unknown := np.mean(tokens == tokenizer.unk_id)) > 0.25:
            raise InputError(f"The model's vocabulary cannot spell this text: {unknown:.0%} of it is <unk>.")
        if not len(sentinels):
            raise ModelError("The tokenizer has no <extra_id_N> tokens, which span corruption needs.")
        longest = int(len(sentinels) * MEAN_SPAN / NOISE)  # each span takes a sentinel
        return cls(tokens, min(length, longest, len(tokens)), sentinels, tokenizer.eos_id)

    def __len__(self) -> int:
        return len(self.tokens) // self.length

    def sample(self, most: int, *seed: int) -> Windows:
        """Up to `most` windows that do not overlap. Each seed cuts and corrupts the text in other places."""
        random, noise = np.random.default_rng(seed), round(self.length * NOISE)
        spans = max(1, round(noise / MEAN_SPAN))
        starts = random.integers(len(self.tokens)) + random.permutation(len(self))[:most] * self.length
        windows = self.tokens.take(starts[:, None] + np.arange(self.length), mode="wrap")
        # Kept and corrupted spans alternate, the kept one first.
        kept, hidden = (_partitions(random, len(windows), n, spans) for n in (self.length - noise, noise))
        lengths = np.stack([kept, hidden], axis=-1).ravel()
        span = np.repeat(np.arange(len(lengths)) % (2 * spans), lengths).reshape(windows.shape)
        is_first = np.diff(span, prepend=-1) > 0

        def side(replaced: np.ndarray) -> packing.Ragged:
            marked = np.where(replaced, self.sentinels[span // 2], windows)
            rows = marked[~replaced | is_first].reshape(len(windows), -1)
            rows = np.pad(rows, ((0, 0), (0, 1)), constant_values=self.end)
            return packing.Ragged(rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1])

        return Windows(side(span % 2 == 1), side(span % 2 == 0))
