"""Finds the older facts that a phase supersedes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuqa_jax.engine.views import View
from cuqa_jax.errors import InputError
from cuqa_jax.facts import Fact
from cuqa_jax.metrics import normalize
from cuqa_jax.store.history import Links, Ref

_REASONS = ("meaning", "question", "id")  # weakest first
_UNRELATED_COSINE = 0.3
_LEAST_ROW_NUMBERS = 3


class Claim(NamedTuple):
    """A new fact's claim on an old one. The greatest claim wins."""

    strength: int
    score: float
    fact: int

    @property
    def reason(self) -> str:
        return _REASONS[self.strength]


def find_claims(earlier: View, facts: Sequence[Fact], keys: np.ndarray) -> dict[Ref, Claim]:
    """The live facts of `earlier` that `facts` supersede. `keys` has a row for each of their wordings."""
    ledger = earlier.ledger
    if not ledger.wordings:
        return {}
    questions = [question for fact in facts for question in fact.questions]
    matches = iter(earlier.memory.same_facts(questions, keys))
    claims: dict[Ref, Claim] = {}
    for number, fact in enumerate(facts):
        found = [(Claim(2, 1.0, number), ledger.by_id[name]) for name in fact.ids if name in ledger.by_id]
        for _ in fact.questions:
            found += [
                (Claim(int(score == 1), score, number), ledger.wordings[w].owner)
                for w, score in next(matches)
            ]
        if not found:
            continue
        # Old facts that stood side by side with different answers are different facts, however alike.
        best_answer = normalize(ledger.facts[max(found)[1]].answer)
        for claim, old in found:
            if claim.reason != "meaning" or normalize(ledger.facts[old].answer) == best_answer:
                claims[old] = max(claim, claims.get(old, claim))
    return claims


def find_similar(
    earlier: View, facts: Sequence[Fact], keys: np.ndarray, claims: dict[Ref, Claim]
) -> dict[Ref, int]:
    """Unclaimed facts that answered a new fact's question until now, and differently: perhaps stale."""
    ledger = earlier.ledger
    if not ledger.wordings or earlier.manifest.settings.selector.method != "verified":
        return {}
    firsts = np.cumsum([0, *(len(fact.questions) for fact in facts[:-1])])
    matches = earlier.memory.match([fact.questions[0] for fact in facts], keys[firsts])
    owners = {ledger.wordings[m.wording].owner: n for n, m in enumerate(matches) if m.wording is not None}
    return {
        old: new
        for old, new in owners.items()
        if old not in claims and normalize(ledger.facts[old].answer) != normalize(facts[new].answer)
    }


def to_links(earlier: View, claims: dict[Ref, Claim]) -> Links:
    """Links whole lineages, so that retracting a fact in the middle of one leaves the rest joined."""
    return {old: claim.fact for live, claim in claims.items() for old in earlier.ledger.lineages[live]}


def refuse_row_numbers(earlier: View, facts: Sequence[Fact]) -> None:
    """Ids that only number the rows would make one file wipe out the facts of another."""
    ids = [name for fact in facts for name in fact.ids]
    if not any(ids == [str(n) for n in range(first, first + len(ids))] for first in (0, 1)):
        return
    ledger = earlier.ledger
    pairs = [(new, ledger.facts[ledger.by_id[n]]) for new in facts for n in new.ids if n in ledger.by_id]
    if len(pairs) < _LEAST_ROW_NUMBERS:
        return
    new_keys, old_keys = (
        earlier.session.make_keys(earlier.manifest, [fact.questions[0] for fact in side])
        for side in zip(*pairs, strict=True)
    )
    cosines = (new_keys * old_keys).sum(axis=1)
    if np.median(cosines) < _UNRELATED_COSINE:
        new, old = pairs[cosines.argmin()]
        raise InputError(
            f"The ids look like row numbers, and would supersede {len(pairs)} unrelated facts: "
            f"id {new.ids[0]} is {old.questions[0]!r} in the store and {new.questions[0]!r} here. "
            "Pass --id_column= to ignore the ids, or name their column with --id_column to use them."
        )
