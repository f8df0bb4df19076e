"""Silver sequences: greedy search for the passages that raise the LLM's score."""

import dataclasses
from collections.abc import Sequence

from cuqa_jax.bridge.judging import Ids, Judge
from cuqa_jax.data.passages import Question


@dataclasses.dataclass
class Silver:
    """`ids` earned `score`. `alone` is the score of each candidate by itself."""

    question: str
    ids: Ids
    score: float
    alone: list[float]


def search(questions: Sequence[Question], judge: Judge) -> list[Silver]:
    """Starts empty, appends the passage that raises the score most, and stops when none does.

    A tie goes to the retriever's earlier passage. All questions take each step together, in one batch.
    """
    first = judge.grouped(questions, [[(), *((i,) for i in range(len(q.passages)))] for q in questions])
    found = [Silver(q.text, (), scores[0], scores[1:]) for q, scores in zip(questions, first, strict=True)]
    growing = list(zip(questions, found, strict=True))
    while growing := [(question, silver) for question, silver in growing if silver.score < 1]:
        options = [[(*s.ids, i) for i in range(len(q.passages)) if i not in s.ids] for q, s in growing]
        tried = zip(growing, options, judge.grouped([q for q, _ in growing], options), strict=True)
        growing = []
        for (question, silver), longer, scores in tried:
            if (best := max(scores, default=0)) > silver.score:
                silver.ids, silver.score = longer[scores.index(best)], best
                growing.append((question, silver))
    return found
