"""Aligns the words of two questions, and describes how each word fares in the other question."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cuqa_jax.selector.lexicon import CONTRAST, SYNONYM, TRAITS, Codes, Lexicon
from cuqa_jax.selector.wording import Wording

Pair = tuple[Wording, Wording]

FEATURES = len(TRAITS) + 23
_CELLS_PER_BATCH = 1 << 15  # pairs of words: small enough for a batch to stay in the CPU's cache


class Side(NamedTuple):
    """One question of each pair, padded to a common length.

    Attributes:
        features: [pairs, words, FEATURES].
        rows: Each word's lexicon row: [pairs, words].
        partners: The row of the other question's leftover word that is closest in meaning, or 0.
        present: 1 for a word, 0 for padding.
    """

    features: np.ndarray
    rows: np.ndarray
    partners: np.ndarray
    present: np.ndarray


class _Padded:
    """The words of several questions as arrays: [questions, words, ...]."""

    def __init__(self, wordings: Sequence[Wording]) -> None:
        distinct = {word.text: word for wording in wordings for word in wording.words}
        numbers = {text: number for number, text in enumerate(distinct, 1)}
        self.lengths = np.array([len(wording.words) for wording in wordings])
        self.present = np.arange(self.lengths.max()) < self.lengths[:, None]
        grid = np.zeros(self.present.shape, np.intp)
        grid[self.present] = [numbers[word.text] for wording in wordings for word in wording.words]
        self.capitals = np.zeros_like(self.present)
        self.capitals[self.present] = [capital for wording in wordings for capital in wording.capitals]
        codes = np.array([(0,) * len(Codes._fields), *(word.codes for word in distinct.values())])
        self.spelling, self.stem, self.root, self.head, self.row, self.kin, *self.letters = codes.T[:, grid]
        traits = [(0.0,) * len(TRAITS), *(word.traits for word in distinct.values())]
        self.traits = np.array(traits, np.float32)[grid]
        self.content = np.array([False, *(word.content for word in distinct.values())])[grid]
        self.contracted = np.zeros_like(self.present)


class _Links(NamedTuple):
    """How each word of one question relates to each of the other's: [pairs, words, other words]."""

    spelling: np.ndarray
    stem: np.ndarray
    root: np.ndarray
    head: np.ndarray
    kinship: np.ndarray
    meaning: np.ndarray
    letters: np.ndarray


def _link(a: _Padded, b: _Padded, lexicon: Lexicon) -> _Links:
    def equal(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (left[:, :, None] == right[:, None, :]) & a.present[:, :, None]

    shared = sum(
        np.bitwise_count(left[:, :, None] & right[:, None, :])
        for left, right in zip(a.letters, b.letters, strict=True)
    )
    size_a, size_b = (np.bitwise_count(side.letters).sum(0, dtype=np.float32) for side in (a, b))
    return _Links(
        equal(a.spelling, b.spelling),
        equal(a.stem, b.stem),
        equal(a.root, b.root),
        equal(a.head, b.head),
        lexicon.kinship[a.kin[:, :, None], b.kin[:, None, :]],
        lexicon.vectors[a.row] @ lexicon.vectors[b.row].swapaxes(1, 2),
        shared / np.maximum(size_a[:, :, None] + size_b[:, None, :], 1) * 2,
    )


def _describe(own: _Padded, other: _Padded, links: _Links) -> Side:
    same = links.stem
    matched = same.any(2)
    leftover = (other.present & ~same.any(1) & ~other.contracted)[:, None, :]
    loose = own.present & ~matched

    # Whether the words before, and the words after, agree: [pairs, words, other words].
    before, after = np.zeros_like(same), np.zeros_like(same)
    before[:, 1:, 1:], after[:, :-1, :-1] = same[:, :-1, :-1], same[:, 1:, 1:]
    after[np.arange(len(same)), own.lengths - 1, other.lengths - 1] = True
    before[:, 0, 0] = True

    target = (same.astype(np.uint8) + (same & before) + (same & after)).argmax(2)
    anchors = matched & own.content
    order = np.arange(same.shape[1])
    crossed = anchors[:, None, :] & anchors[:, :, None]
    crossed &= (order[:, None] - order) * (target[:, :, None] - target[:, None, :]) < 0
    earlier = order[:, None] > order

    meaning = links.meaning * leftover
    closest = meaning.argmax(2)
    kinship = np.bitwise_or.reduce(links.kinship * leftover, axis=2) * loose
    columns = (
        own.capitals,
        np.broadcast_to(own.capitals.any(1, keepdims=True), matched.shape),
        np.take_along_axis(other.capitals, target, 1) & matched,
        links.spelling.any(2),
        matched,
        own.contracted & loose,
        anchors & ((own.stem[:, :, None] == own.stem[:, None, :]).sum(2) > same.sum(2)),
        (links.root & leftover).any(2) & loose,
        (links.head & leftover).any(2) & loose,
        (kinship & SYNONYM) > 0,
        (kinship & CONTRAST) > 0,
        ((links.kinship & SYNONYM) > 0).any(2) & loose,
        meaning.max(2) * loose,
        links.meaning.max(2).clip(0) * loose,
        (links.letters * leftover).max(2) * loose,
        (same & before).any(2),
        (same & after).any(2),
        (before & leftover).any(2) & loose,
        (after & leftover).any(2) & loose,
        (before & after & leftover).any(2) & loose,
        (crossed & earlier).any(2),
        (crossed & ~earlier).any(2),
        order == own.lengths[:, None] - 1,
    )
    features = np.concatenate([own.traits, np.stack(columns, axis=-1, dtype=np.float32)], axis=-1)
    partners = np.take_along_axis(other.row, closest, 1) * (loose & (meaning.max(2) > 0))
    return Side(features, own.row, partners, own.present.astype(np.float32))


def compare(pairs: Sequence[Pair], lexicon: Lexicon) -> tuple[Side, Side]:
    """Describes the first question of each pair against the second, and the second against the first."""
    first, second = (_Padded(side) for side in zip(*pairs, strict=True))
    for number, (a, b) in enumerate(pairs):
        for long, short, runs in ((first, second, a.contracted_in(b)), (second, first, b.contracted_in(a))):
            for run, position in runs:
                long.contracted[number, run.start : run.stop] = short.contracted[number, position] = True
    links = _link(first, second, lexicon)
    backward = _Links(*(link.swapaxes(1, 2) for link in links))
    return _describe(first, second, links), _describe(second, first, backward)


def batches(pairs: Sequence[Pair]) -> Iterator[list[int]]:
    """Positions in `pairs`, grouped by length so that little is padding and memory stays bounded."""
    lengths = [max(len(a.words), len(b.words)) for a, b in pairs]
    batch: list[int] = []
    for position in sorted(range(len(pairs)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[position] ** 2 > _CELLS_PER_BATCH:
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch
