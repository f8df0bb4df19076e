"""Batches of questions that, once asked, have compiled what ordinary questions need."""

import itertools
from collections.abc import Iterator

from cuqa_jax.engine.views import Part, View

# Doubling meets every batch shape without knowing them.
_SIZES = (1, 2, 4, 8, 16, 32, 64)
_PARTS_MIXED = (2, 4, 8, 16)
_QUESTION = "What is the capital of France?"


def _batches(questions: list[str]) -> Iterator[list[str]]:
    for size in _SIZES:
        if size >= len(questions):
            # Equal questions are answered once, and trailing spaces tell them apart.
            yield [question + " " * n for n, question in zip(range(size), itertools.cycle(questions))]


def base_batches() -> Iterator[list[str]]:
    return _batches([_QUESTION])


def plugged_batches(view: View, done: set[tuple[int, ...]]) -> Iterator[list[str]]:
    """For a plug-in of each rank alone, and for ever more of them mixed.

    Args:
        done: The mixtures of ranks that need no warming. Those warmed here are added.
    """
    asked: dict[Part, str] = {}
    for wording in reversed(view.ledger.wordings):
        asked.setdefault(view.part_of(wording.owner), wording.question)
    parts = list(asked)
    for mixture in [[part] for part in parts] + [parts[:count] for count in _PARTS_MIXED]:
        ranks = tuple(sorted(view.manifest.phases[part.phase].rank for part in mixture))
        if ranks and ranks not in done:
            yield from _batches([asked[part] for part in mixture])
            done.add(ranks)
