"""Measures the selector on public sets: `cuqa bench selector --data_dir=DIR`.

Shares run from 0 to 1. `held_out` rows were neither fitted on nor read during development. `all` adds the
rows that were read. No figure includes a fitted row as a query.
"""

import collections
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuqa_jax.bench import selector_corrections, selector_sets
from cuqa_jax.bench.selector_scale import run_scale, top_agreement
from cuqa_jax.bench.selector_sets import Query, SelectorSet, Store, Taught, share
from cuqa_jax.config import SelectorSettings
from cuqa_jax.selector import assets
from cuqa_jax.selector.keys import KeySpace
from cuqa_jax.selector.memory import Match, Memory

__all__ = ["run", "run_scale"]

_SMALL_SIZES = (1, 5, 20)
_SMALL_FACTS = 1400
_SMALL_UNRELATED = 10_000
_PAPER_QUERIES = 2000
_PAPER_THRESHOLD = 0.9
_BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.01)


def _texts(queries: Sequence[Query]) -> list[str]:
    return [query.question for query in queries]


def _held_out(queries: Sequence[Query]) -> list[Query]:
    return [query for query in queries if not query.developed]


def _routing(store: Store, paraphrases: Sequence[Query], matches: Sequence[Match]) -> dict[str, list[bool]]:
    """For each paraphrase, whether it reached its fact's phase, its fact, and a fact with its answer."""
    outcomes = collections.defaultdict(list)
    for query, match in zip(paraphrases, matches, strict=True):
        wanted, got = store.by_fact[query.fact], store.row(match)
        outcomes["routed"].append(got is not None and got.phase == wanted.phase)
        outcomes["right_fact"].append(got is not None and got.fact == wanted.fact)
        outcomes["right_answer"].append(got is not None and got.answer == wanted.answer)
    return outcomes


def _calibration(scores: np.ndarray, should_open: np.ndarray) -> dict[str, Any]:
    numbers = np.digitize(scores, _BINS) - 1
    bins = {
        f"from {_BINS[number]}": {
            "count": int((inside := numbers == number).sum()),
            "mean_score": share(scores[inside]),
            "should_open": share(should_open[inside]),
        }
        for number in np.unique(numbers)
    }
    gaps = (part["count"] * abs(part["mean_score"] - part["should_open"]) for part in bins.values())
    return {"expected_error": round(sum(gaps) / len(scores), 4), "bins": bins}


def _score_set(data: SelectorSet, store: Store) -> dict[str, Any]:
    start = time.perf_counter()
    related, unrelated = store.match(_texts(data.paraphrases)), store.match(_texts(data.unrelated))
    seconds = time.perf_counter() - start
    outcomes = _routing(store, data.paraphrases, related)
    opened = np.array([match.wording is not None for match in unrelated])
    fresh, fresh_unrelated = (
        ~np.array([q.developed for q in part]) for part in (data.paraphrases, data.unrelated)
    )

    def summary(some: np.ndarray, some_unrelated: np.ndarray) -> dict[str, float]:
        shares = {name: share(np.array(values)[some]) for name, values in outcomes.items()}
        counts = {"paraphrases": int(some.sum()), "unrelated": int(some_unrelated.sum())}
        return counts | shares | {"unrelated_opened": share(opened[some_unrelated])}

    scores = np.array([match.score for match in related + unrelated])
    held_out = np.concatenate([fresh, fresh_unrelated])
    return {
        "wordings": len(store.rows),
        "held_out": summary(fresh, fresh_unrelated),
        "all": summary(np.ones_like(fresh), np.ones_like(fresh_unrelated)),
        "calibration": _calibration(scores[held_out], (np.arange(len(scores)) < len(related))[held_out]),
        "microseconds_per_question": round(1e6 * seconds / len(scores)),
    }


def _score_small(data: SelectorSet, size: int) -> dict[str, float]:
    """Deals held-out facts into stores of `size`. Each is asked their paraphrases and unrelated questions."""
    rng = random.Random(size)
    wordings, look_alikes = collections.defaultdict(list), collections.defaultdict(list)
    for row in data.taught:
        wordings[row.fact].append(row)
    unrelated = _held_out(data.unrelated)
    for query in unrelated:
        look_alikes[query.fact].append(query)
    asked = _held_out(data.paraphrases)
    asked = rng.sample(asked, min(_SMALL_FACTS, len(asked)))
    draws = [asked[start : start + size] for start in range(0, len(asked) - size + 1, size)]

    routed: list[bool] = []
    opened: dict[str, list[bool]] = collections.defaultdict(list)
    for draw in draws:
        store = Store([row for query in draw for row in wordings[query.fact or ""]])
        routed += _routing(store, draw, store.match(_texts(draw)))["routed"]
        negatives = {
            "unrelated_opened": rng.sample(unrelated, min(_SMALL_UNRELATED // len(draws), len(unrelated))),
            "own_unrelated_opened": [other for query in draw for other in look_alikes[query.fact]],
        }
        for name, queries in negatives.items():
            opened[name] += [match.wording is not None for match in store.match(_texts(queries))]
    return {"draws": len(draws), "routed": share(routed)} | {k: share(v) for k, v in opened.items() if v}


def score_probes(file_name: str) -> dict[str, float]:
    """Model-written probes, each against a store of its one fact."""
    outcomes: dict[str, list[bool]] = collections.defaultdict(list)
    for line in assets.read_lines(assets.FOLDER / file_name):
        stored, *groups = line.split(" | ")
        store = Store([Taught(stored, stored, "")])
        for kind, group in zip(("rewordings", "twins"), groups, strict=True):
            questions = group.split("; ")
            outcomes[f"{kind}_opened"] += [match.wording is not None for match in store.match(questions)]
            outcomes[f"{kind}_superseding"] += map(bool, store.same_facts(questions))
    return {"each": len(outcomes["twins_opened"])} | {name: share(v) for name, v in outcomes.items()}


def _score_paper(data: SelectorSet, model: str) -> dict[str, float]:
    """The published selector, on a sample of the queries, since each needs the encoder."""
    from cuqa_jax.model.backbone import Backbone

    backbone, rng = Backbone.load(model), random.Random(0)
    settings = SelectorSettings(method="cosine", threshold=_PAPER_THRESHOLD)
    space, stored = KeySpace.of_states(backbone), [row.question for row in data.taught]
    memory = Memory.build(
        space, stored, space.keys(stored, backbone.encode(stored)), np.arange(len(stored)), settings
    )
    shares = {}
    for name, queries in (("routed", data.paraphrases), ("unrelated_opened", data.unrelated)):
        pool = _texts(_held_out(queries))
        questions = rng.sample(pool, min(_PAPER_QUERIES, len(pool)))
        matches = memory.match(questions, space.keys(questions, backbone.encode(questions)))
        shares[name] = share([match.wording is not None for match in matches])
    return shares


def _milliseconds_for_one(store: Store, questions: Sequence[str]) -> float:
    start = time.perf_counter()
    for question in questions:
        store.match([question])
    return round(1e3 * (time.perf_counter() - start) / len(questions), 2)


def run(data_dir: Path, model: str | None) -> dict[str, Any]:
    """Every figure of docs/selector.md but those of `run_scale`.

    Args:
        model: The T5 for the paper's selector, or None to leave that out. The default one reads no model.
    """
    sets = {
        "zsre_b": selector_sets.zsre(data_dir, "B"),
        "zsre_b_to_e": selector_sets.zsre(data_dir, "BCDE"),
        "zsre_3k": selector_sets.zsre_3k(data_dir),
        "wikibigedit_1k": selector_sets.wikibigedit(data_dir),
        "situatedqa": selector_sets.situatedqa(data_dir),
    }
    results: dict[str, Any] = {"sets": {}, "small_stores": {}}
    for name, data in sets.items():
        store = Store(data.taught)
        results["sets"][name] = _score_set(data, store)
        results["small_stores"][name] = {str(size): _score_small(data, size) for size in _SMALL_SIZES}
        if name == "zsre_b_to_e":
            questions = _texts(_held_out(data.paraphrases))
            results["scann_agreement"] = top_agreement(store.keys, store.space.keys(questions))
            results["milliseconds_for_one_question"] = _milliseconds_for_one(store, questions[:500])
    results["small_stores"]["mean"] = {
        str(size): {
            measure: share([results["small_stores"][name][str(size)][measure] for name in sets])
            for measure in ("routed", "unrelated_opened")
        }
        for size in _SMALL_SIZES
    }
    results["probes"] = {
        "held_out": score_probes("probes_held_out.txt"),
        "developed": score_probes("probes.txt"),
    }
    results["corrections"] = selector_corrections.run(data_dir, sets["zsre_b"])
    if model is not None:
        results["paper_selector_zsre_b"] = _score_paper(sets["zsre_b"], model)
    return results
