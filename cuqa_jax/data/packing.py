"""Packs sequences side by side into a few fixed shapes, so that little is padding and little compiles."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

_OPEN_BINS = 4
_SMALL_BATCH_COST = 1.3  # for a row, beside the next larger batch

Bins = list[list[int]]


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Sequences laid end to end: sequence i is `offsets[i]:offsets[i + 1]` of `ids`."""

    ids: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> "Ragged":
        ids = np.array([token for sequence in sequences for token in sequence], np.int32)
        return Ragged(ids, np.cumsum([0, *map(len, sequences)]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def spans(self) -> np.ndarray:
        """The start and length of each sequence: [sequences, 2]."""
        return np.stack([self.offsets[:-1], self.lengths], axis=1)


def bucket(size: int, sizes: Sequence[int]) -> int:
    """The first of `sizes` that holds `size`, or else the last."""
    return next((candidate for candidate in sizes if candidate >= size), sizes[-1])


def pack(lengths: np.ndarray, widths: Sequence[int]) -> Bins:
    """Groups items so that each group fits `widths`, roughly keeping their order.

    Args:
        lengths: [items, sides]. An item has one length for each side, such as its answer and its question.
        widths: [sides], for one or two sides.
    """
    bins: Bins = []
    open_bins: list[tuple[list[int], list[int]]] = []
    for item, (first, last) in enumerate(lengths[:, [0, -1]].tolist()):
        chosen = next((b for b in open_bins if first <= b[1][0] and last <= b[1][1]), None)
        if chosen is None:
            if len(open_bins) == _OPEN_BINS:
                open_bins.remove(min(open_bins, key=lambda b: b[1][0]))
            chosen = ([], [widths[0], widths[-1]])
            open_bins.append(chosen)
            bins.append(chosen[0])
        members, room = chosen
        members.append(item)
        room[0] -= first
        room[1] -= last
    return bins


def filled(bins: Bins, rows: int, multiple: int) -> Bins:
    return bins + [[] for _ in range(rows + -rows % multiple - len(bins))]


def _height(rows: int, heights: Sequence[int]) -> int:
    """The height that holds `rows`, unless several lower batches would waste much less."""
    holding = bucket(rows, heights)
    lower = max((height for height in heights if height < holding), default=holding)
    return lower if _SMALL_BATCH_COST * (rows + -rows % lower) < holding else holding


def pack_batches(
    lengths: np.ndarray,
    shapes: Sequence[Sequence[int]],
    tokens: Sequence[int],
    multiple: int = 1,
    small: Sequence[Sequence[int]] = (),
) -> Iterator[tuple[Bins, Sequence[int]]]:
    """Yields batches of bins with their widths. Each item goes to the first of `shapes` that holds it.

    A batch has one of the `tokens` counts on its first side. Empty bins fill it up, and then to a
    `multiple` of rows, which therefore never changes what a batch holds. If all the items fit one bin of
    a `small` shape, that is the only batch.
    """
    for widths in small if len(lengths) else ():
        if (lengths.sum(axis=0) <= widths).all():
            yield filled([list(range(len(lengths)))], 1, multiple), widths
            return
    waiting = np.ones(len(lengths), bool)
    for widths in shapes:
        items = np.flatnonzero(waiting & (lengths <= widths).all(axis=1))
        waiting[items] = False
        bins = [items[members].tolist() for members in pack(lengths[items], widths)]
        heights = [max(1, count // widths[0]) for count in tokens]
        start = 0
        while start < len(bins):
            height = _height(len(bins) - start, heights)
            yield filled(bins[start : start + height], height, multiple), widths
            start += height
    if waiting.any():
        raise ValueError(f"Lengths {lengths[waiting][0]} exceed the largest shape, {shapes[-1]}.")


def lay_out(bins: Bins, spans: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each slot of a [bins, width] batch comes from.

    Returns:
        The flat position of each slot's token (0 for padding), and its item (-1 for padding).
    """
    positions = np.zeros((len(bins), width), np.int64)
    items = np.full((len(bins), width), -1, np.int32)
    for row, members in enumerate(bins):
        used = 0
        for item in members:
            start, length = spans[item]
            slots = slice(used, used + length)
            positions[row, slots] = np.arange(start, start + length)
            items[row, slots] = item
            used = slots.stop
    return positions, items
