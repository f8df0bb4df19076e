"""The operations that train: `update` and `compact`. The caller holds the store's lock."""

import dataclasses
import time
from collections.abc import Sequence

from cuqa_jax.config import Settings
from cuqa_jax.data.reading import FactsFile
from cuqa_jax.engine import corrections, learning, verifying
from cuqa_jax.engine.views import View
from cuqa_jax.errors import StoreError
from cuqa_jax.facts import Fact, group
from cuqa_jax.results import Miss, Overlap, Update
from cuqa_jax.store.history import Operation, Ref, State
from cuqa_jax.store.manifest import Phase
from cuqa_jax.training.recording import Record


def _tally(facts: Sequence[Fact], unlearned: list[Miss]) -> tuple[dict[str, int], float]:
    questions = sum(len(fact.questions) for fact in facts)
    counts = {"facts": len(facts), "questions": questions, "unlearned": len(unlearned)}
    return counts, 1 - len(unlearned) / max(questions, 1)


def update(
    view: View, file: FactsFile, name: str | None, settings: Settings, trust_ids: bool, record: Record
) -> Update:
    started = time.monotonic()
    session, manifest, folder = view.session, view.manifest, view.session.folder
    facts, conflicts = group(file.rows)
    if not trust_ids:
        corrections.refuse_row_numbers(view, facts)
    keys = session.make_keys(manifest, [question for fact in facts for question in fact.questions])
    claims = corrections.find_claims(view, facts, keys)
    similar = corrections.find_similar(view, facts, keys, claims)
    draft, phase, unlearned = learning.learn(view, facts, settings, record)

    number = manifest.history.next_phase
    counts, exact_match = _tally(facts, unlearned)
    operation = Operation(
        "update",
        (*view.state.active, number),
        number,
        name,
        file.name,
        file.sha256,
        counts
        | {
            "superseded": len(claims),
            "conflicts": len(conflicts),
            "skipped": len({p.line for p in file.skipped}),
        },
        exact_match,
        links={number: corrections.to_links(view, claims)},
    )
    manifest = dataclasses.replace(manifest.then(operation), phases={**manifest.phases, number: phase})
    folder.add_phase(number, draft)
    folder.commit(manifest)
    folder.tidy(manifest)
    session.keys(manifest, number, keys)
    record("updates", number, {**operation.counts, "exact_match": exact_match})

    def overlap(ref: Ref, new: Fact, reason: str) -> Overlap:
        old = view.ledger.facts[ref]
        return Overlap(old.questions[0], old.answer, ref.phase, new.questions[0], new.answer, reason)

    seconds = round(time.monotonic() - started, 2)
    return Update(
        number,
        len(facts),
        counts["questions"],
        exact_match,
        seconds,
        unlearned,
        [overlap(ref, facts[claim.fact], claim.reason) for ref, claim in sorted(claims.items())],
        [overlap(ref, facts[new], "similar") for ref, new in sorted(similar.items())],
        conflicts,
        file.skipped,
        file.unit,
    )


def compact(view: View, settings: Settings, allow_loss: bool) -> None:
    """Retrains the live facts as one phase, and deletes all other phases with their derived data."""
    manifest, folder = view.manifest, view.session.folder
    facts, number = view.ledger.live_facts(), manifest.history.next_phase
    kept: dict[int, Phase] = {}
    unlearned: list[Miss] = []
    if facts:
        draft, kept[number], unlearned = learning.learn(
            View(view.session, manifest, State()), facts, settings
        )
        lost = len(unlearned) - len(verifying.misses(view, [miss.question for miss in unlearned]))
        if lost and not allow_loss:
            raise StoreError(
                f"Compacting would lose {lost} answers that the store gives now, so nothing has changed. "
                "Raise --config.training.max_rounds, or pass --allow_loss."
            )
        folder.add_phase(number, draft)
    counts, exact_match = _tally(facts, unlearned)
    erased = sum(len(view.session.facts(manifest, n)) for n in view.state.active) - len(facts)
    operation = Operation(
        "compact",
        tuple(kept),
        number if facts else None,
        counts=counts | {"erased": erased},
        exact_match=exact_match if facts else None,
    )
    manifest = dataclasses.replace(manifest.then(operation), phases=kept)
    folder.derived.keep_only(())
    folder.commit(manifest)
    folder.tidy(manifest)
    view.session.forget()
