"""Scores a bridge beside the baselines, on the same questions."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from cuqa_jax.bridge import intervals, silver
from cuqa_jax.bridge.intervals import Interval
from cuqa_jax.bridge.judging import Ids, Judge, top
from cuqa_jax.bridge.settings import MAX_CANDIDATES
from cuqa_jax.bridge.trained import Bridge, question_hash
from cuqa_jax.bridge.training import fixed_sizes
from cuqa_jax.data.passages import Question
from cuqa_jax.metrics import exact_match

_RERANKED_SIZES = (1, 2)

Choices = dict[str, list[Ids]]


@dataclasses.dataclass(frozen=True)
class Result:
    """One way of choosing passages. Counts are means, and intervals are 95% ones for exact match.

    Attributes:
        score: The mean reward.
        over_retriever: This method less retriever order, paired by question.
        bridge_over: The bridge less this method, paired by question.
    """

    count: int
    exact_match: float
    interval: Interval
    score: float
    prompt_tokens: float
    passages: float
    over_retriever: Interval
    bridge_over: Interval


def _fixed(questions: Sequence[Question], bridge: Bridge) -> Choices:
    random = np.random.default_rng(bridge.settings.seed)
    return {
        "no_retrieval": [() for _ in questions],
        "random": [tuple(random.permutation(len(q.passages)).tolist()) for q in questions],
        "retriever": [top(q, MAX_CANDIDATES) for q in questions],
        **{f"top_{k}": [top(q, k) for q in questions] for k in fixed_sizes(questions)[:-1]},
        "best_top_k": [top(q, bridge.training.top_k) for q in questions],
    }


def _learned(questions: Sequence[Question], bridge: Bridge) -> Choices:
    written, ranked = bridge.read(questions)
    stages = {"bridge": written}
    if earlier := bridge.before_reinforcement():
        first, ranked = earlier.read(questions)
        stages = {"supervised": first} | stages
    if not bridge.training.settings.pointwise:
        return stages
    cut = {f"reranker_top_{k}": [ids[:k] for ids in ranked] for k in _RERANKED_SIZES}
    return {"reranker": ranked} | cut | stages


def _extremes(questions: Sequence[Question], judge: Judge, count: int) -> Choices:
    """The preference gap: hindsight's best and worst of `count` orders, and of their first passages alone."""
    orders = []
    for question in questions:
        ids = top(question, MAX_CANDIDATES)
        starts = sorted({turn * len(ids) // count for turn in range(count)})
        orders.append([ids[start:] + ids[:start] for start in starts])
    choices = {}
    for kind, options in {"order": orders, "single": [[ids[:1] for ids in own] for own in orders]}.items():
        scored = list(zip(options, judge.grouped(questions, options), strict=True))
        choices[f"worst_{kind}"] = [own[np.argmin(scores)] for own, scores in scored]
        choices[f"best_{kind}"] = [own[np.argmax(scores)] for own, scores in scored]
    return choices


def evaluate(questions: Sequence[Question], judge: Judge, bridge: Bridge) -> dict[str, Result]:
    seen = set(bridge.training.questions)
    if overlap := sum(question_hash(question) in seen for question in questions):
        logging.getLogger(__name__).warning(
            "The bridge was trained on %d of these %d questions, which flatters it.", overlap, len(questions)
        )
    choices = _fixed(questions, bridge) | _learned(questions, bridge)
    choices["silver"] = [found.ids for found in silver.search(questions, judge)]
    choices |= _extremes(questions, judge, bridge.settings.orders)
    trials = {name: list(zip(questions, chosen, strict=True)) for name, chosen in choices.items()}
    judge.replies(trial for own in trials.values() for trial in own)  # in one call, for full batches
    right = {
        name: np.array(
            [exact_match(r, q.answers) for r, q in zip(judge.replies(own), questions, strict=True)]
        )
        for name, own in trials.items()
    }
    return {
        name: Result(
            count=len(questions),
            exact_match=float(right[name].mean()),
            interval=intervals.of_share(right[name]),
            score=float(np.mean(judge.scores(own))),
            prompt_tokens=float(np.mean([len(ids) for ids in bridge.tokenizer.encode(judge.prompts(own))])),
            passages=float(np.mean([len(ids) for _, ids in own])),
            over_retriever=intervals.of_difference(right[name], right["retriever"]),
            bridge_over=intervals.of_difference(right["bridge"], right[name]),
        )
        for name, own in trials.items()
    }
