"""How well `unsure` predicts a wrong answer, and how often the right fact is among the choices.

The thresholds were chosen on development rows, which are not scored here: the first 400 of NQ-open, every
60th of zsRE's source questions, and the selector's own.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuqa_jax.bench import selector_sets
from cuqa_jax.bench.selector_sets import SelectorSet, Store, share
from cuqa_jax.config import SelectorSettings
from cuqa_jax.data.reading import read_facts
from cuqa_jax.engine import novelty
from cuqa_jax.metrics import exact_match, normalize
from cuqa_jax.qa import QA
from cuqa_jax.rows import Row
from cuqa_jax.selector.memory import Match


def auroc(higher: np.ndarray, lower: np.ndarray) -> float:
    """The chance that a random score of `higher` beats one of `lower`. A tie counts half."""
    return share((np.sign(higher[:, None] - lower).ravel() + 1) / 2)


def _unsure(qa: QA, rows: Sequence[Row]) -> dict[str, Any]:
    answers = qa.ask([row.question for row in rows])
    pairs = zip(answers, rows, strict=True)
    wrong = np.array([not exact_match(given.answer, (row.answer, *row.aliases)) for given, row in pairs])
    unsure, confidence = np.array([a.unsure for a in answers]), np.array([a.confidence for a in answers])
    return {
        "questions": len(rows),
        "wrong": share(wrong),
        "auroc": auroc(confidence[~wrong], confidence[wrong]),
        "precision": share(wrong[unsure]),
        "recall": share(unsure[wrong]),
        "right": int((~wrong).sum()),
        "unflagged": int((~unsure).sum()),
        "unflagged_right": int((~unsure & ~wrong).sum()),
    }


def _choices(data: SelectorSet) -> dict[str, Any]:
    store = Store(data.taught)

    def offered(match: Match) -> set[str]:
        found = novelty.offered(match, SelectorSettings(), lambda at: store.rows[at].answer)
        return {normalize(store.rows[candidate.wording].answer) for candidate in found}

    # A fact counts as right by its answer, since the sets hold one fact under several names.
    asked = [query for query in data.paraphrases if not query.developed and query.fact in store.by_fact]
    missed, needless, held = [], [], []
    for query, match in zip(asked, store.match([query.question for query in asked]), strict=True):
        right, row, choices = normalize(store.by_fact[query.fact].answer), store.row(match), offered(match)
        if row and normalize(row.answer) == right:
            needless.append(bool(choices))
        else:
            missed.append(right in choices)
        held += [right in choices] * bool(choices)
    unrelated = store.match([query.question for query in data.unrelated if not query.developed])
    return {
        "paraphrases": len(asked),
        "with_choices": len(held),
        "right_among_choices": sum(held),
        "missed": len(missed),
        "missed_but_offered": sum(missed),
        "matched_but_offered": sum(needless),
        "unrelated": len(unrelated),
        "unrelated_offered": sum(bool(offered(match)) for match in unrelated),
    }


def run(data_dir: Path, model: str) -> dict[str, Any]:
    qa = QA(model=model)
    return {
        "choices": {
            "zsre": _choices(selector_sets.zsre(data_dir, "C")),
            "zsre_3k": _choices(selector_sets.zsre_3k(data_dir)),
            "wikibigedit": _choices(selector_sets.wikibigedit(data_dir)),
            "situatedqa": _choices(selector_sets.situatedqa(data_dir)),
        },
        "unsure": {
            "nq_open": _unsure(qa, read_facts(data_dir / "nq/NQ-open.dev.jsonl").rows[400:1900]),
            "zsre": _unsure(qa, read_facts(data_dir / "cuqa/zsRE/dev/zeroshot_dev_A.json").rows[1::20]),
        },
    }
