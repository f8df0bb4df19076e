"""Gives each question its candidates: those in the data, or a retriever's."""

import dataclasses
from collections.abc import Callable, Sequence

from cuqa_jax.bridge.settings import MAX_CANDIDATES, RETRIEVED, Settings
from cuqa_jax.data.passages import Question, read_with_passages
from cuqa_jax.data.reading import ReadOptions, Source
from cuqa_jax.errors import InputError

# (questions, count) -> each question's passages, the best first
Retriever = Callable[[Sequence[str], int], Sequence[Sequence[str]]]


def with_candidates(
    data: Source,
    settings: Settings,
    retriever: Retriever | None = None,
    reading: ReadOptions | None = None,
    *,
    answers: bool = True,
) -> list[Question]:
    questions = read_with_passages(
        data, reading or ReadOptions(), answers=answers, passages=retriever is None
    )
    if retriever is None:
        found: Sequence[Sequence[str]] = [question.passages for question in questions]
    else:
        found = retriever([question.text for question in questions], settings.candidates or RETRIEVED)
    found = [passages[: settings.candidates or None] for passages in found]
    if (most := max(map(len, found))) > MAX_CANDIDATES:
        raise InputError(
            f"A question has {most} passages, and a bridge reads at most {MAX_CANDIDATES}. "
            f"To use the first {RETRIEVED} of each, pass --config.candidates={RETRIEVED}."
        )
    return [dataclasses.replace(q, passages=tuple(own)) for q, own in zip(questions, found, strict=True)]
