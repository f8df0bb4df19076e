"""Takes a method through its phases, and counts its right answers after each."""

from typing import Any

import numpy as np

from cuqa_jax.experiments.knowledge import Knowledge
from cuqa_jax.experiments.learners import Development, Learner, right
from cuqa_jax.rows import Row

SCORE_BINS = 40


def _counts(learner: Learner, rows: list[Row]) -> dict[str, Any]:
    replies = learner.answer([row.question for row in rows])
    rights = right([reply.text for reply in replies], rows)
    counts: dict[str, Any] = {"rows": len(rows), "right": int(rights.sum())}
    if any(reply.score is None for reply in replies):
        return counts
    opened = np.array([reply.stored is not None for reply in replies])
    scores = np.clip([reply.score or 0.0 for reply in replies], 0, 1)
    return counts | {
        "opened": int(opened.sum()),
        "opened_right": int((opened & rights).sum()),
        "opened_stored_right": int((opened & right([reply.stored or "" for reply in replies], rows)).sum()),
        "scores": np.histogram(scores, SCORE_BINS, (0, 1))[0].tolist(),
    }


def through_phases(learner: Learner, source: Knowledge, targets: list[Knowledge]) -> list[dict[str, Any]]:
    """For each phase, what it chose, and counts for K and P of the source and of each target so far."""
    phases = []
    for phase, target in enumerate(targets, 1):
        known = [source, *targets[:phase]]
        dev = Development([knowledge.dev for knowledge in known])
        learned = learner.learn(phase, target.taught, dev)
        phases.append(
            learned._asdict()
            | {
                "dev": dev.measure(right([reply.text for reply in learner.answer(dev.questions)], dev.rows)),
                "K": [_counts(learner, knowledge.taught) for knowledge in known],
                "P": [_counts(learner, knowledge.paraphrases) for knowledge in known],
            }
        )
    return phases
