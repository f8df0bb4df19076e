"""Puts chosen passages in front of the LLM, and scores what it says."""

import re
from collections.abc import Iterable, Sequence

from cuqa_jax.bridge import rewards
from cuqa_jax.bridge.llm import LLM
from cuqa_jax.bridge.settings import Settings
from cuqa_jax.data.passages import Question

# Numbers of a question's candidates, from 0, in the order that the LLM reads them.
Ids = tuple[int, ...]
Trial = tuple[Question, Ids]

_FIELD = re.compile(r"\{(passages|question)\}")


def prompt(template: str, question: Question, ids: Ids) -> str:
    fields = {"passages": "\n\n".join(question.passages[i] for i in ids), "question": question.text}
    return _FIELD.sub(lambda found: fields[found[1]], template)


def top(question: Question, count: int) -> Ids:
    """The retriever's first passages."""
    return tuple(range(min(count, len(question.passages))))


class Judge:
    """The downstream task: the LLM, its prompt and the reward."""

    def __init__(self, llm: LLM, settings: Settings) -> None:
        self.llm, self._template, self._reward = llm, settings.prompt, rewards.named(settings.reward)

    def prompts(self, trials: Iterable[Trial]) -> list[str]:
        return [prompt(self._template, question, ids) for question, ids in trials]

    def replies(self, trials: Iterable[Trial]) -> list[str]:
        return self.llm(self.prompts(trials))

    def scores(self, trials: Sequence[Trial]) -> list[float]:
        replies = zip(self.replies(trials), trials, strict=True)
        return [float(self._reward(reply, question.answers)) for reply, (question, _) in replies]

    def grouped(self, questions: Sequence[Question], options: Sequence[Sequence[Ids]]) -> list[list[float]]:
        """The scores of each question's options, from one call of the LLM."""
        scores = iter(
            self.scores([(q, ids) for q, own in zip(questions, options, strict=True) for ids in own])
        )
        return [[next(scores) for _ in own] for own in options]
