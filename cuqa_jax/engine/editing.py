"""The operations that need no training. Each returns the entry to commit; the caller holds the lock."""

import dataclasses
from collections.abc import Sequence

from cuqa_jax.data.reading import FactsFile
from cuqa_jax.engine import corrections
from cuqa_jax.engine.session import Session
from cuqa_jax.engine.views import View
from cuqa_jax.errors import StoreError
from cuqa_jax.metrics import exact_match
from cuqa_jax.results import Retracted, Retraction
from cuqa_jax.rows import Problem, Row
from cuqa_jax.store.history import Kind, Operation, Ref
from cuqa_jax.store.manifest import Manifest


def _switch(session: Session, manifest: Manifest, kind: Kind, phase: int, active: Sequence[int]) -> Operation:
    """Puts `active` in use, with each phase superseding what it would in a store of just those phases."""
    before = state = manifest.history.state()
    relinked = {}
    for place, number in enumerate(active):
        below = set(active[:place])
        gained = number not in before.active or not below <= set(before.active)
        if gained or any(old.phase not in below for old in state.links.get(number, {})):
            earlier = View(session, manifest, state.keeping(active[:place]))
            claims = corrections.find_claims(
                earlier, session.facts(manifest, number), session.keys(manifest, number)
            )
            relinked[number] = corrections.to_links(earlier, claims)
            state = dataclasses.replace(state, links={**state.links, **relinked})
    return Operation(kind, tuple(active), phase, links=relinked)


def rollback(session: Session, manifest: Manifest, phase: int) -> Operation:
    return _switch(session, manifest, "rollback", phase, manifest.history.active_after_rollback(phase))


def _require_phase(manifest: Manifest, phase: int) -> None:
    manifest.history.as_of(phase)
    if phase == 0:
        raise StoreError("Phase 0 is the base model, which is always in use.")


def drop(session: Session, manifest: Manifest, phase: int) -> Operation:
    _require_phase(manifest, phase)
    active = manifest.history.state().active
    if phase not in active:
        raise StoreError(f"Phase {phase} is already out of use.")
    if manifest.settings.plugin.cumulative and phase != active[-1]:
        raise StoreError(
            f"Phase {phase} cannot be dropped alone: this store's plug-ins are cumulative, so the later "
            "phases were trained on top of it. Roll back to before it, or retract its facts and compact."
        )
    return _switch(session, manifest, "drop", phase, [number for number in active if number != phase])


def restore(session: Session, manifest: Manifest, phase: int) -> Operation:
    _require_phase(manifest, phase)
    if phase in (now := manifest.history.state().active):
        raise StoreError(f"Phase {phase} is already in use.")
    active = tuple(sorted((*now, phase)))
    if manifest.settings.plugin.cumulative and active != manifest.history.as_of(phase).active:
        raise StoreError(
            f"Phase {phase} cannot be restored alone: this store's plug-ins are cumulative, so it fits only "
            f"the phases that it was trained on. Roll back to {phase} to bring those back with it."
        )
    return _switch(session, manifest, "restore", phase, active)


def undo(manifest: Manifest) -> Operation:
    operations, places = manifest.history.operations, manifest.history.in_force()
    if not places or operations[places[-1]].kind == "compact":
        raise StoreError("There is nothing to undo" + (": compacting is final." if places else "."))
    undone = operations[places[-1]]
    active = operations[places[-2]].active if len(places) > 1 else ()
    return Operation("undo", active, undone.phase, name=undone.kind)


def _named_facts(view: View, rows: Sequence[Row]) -> list[list[Ref]]:
    """For each row, the facts that it names: by question, id or meaning, and by answer if it has one.

    Older copies of the same answer go too, or the retracted answer would simply apply again.
    """
    ledger = view.ledger
    owners = [view.known_fact(row) for row in rows]
    asked = [i for i, row in enumerate(rows) if owners[i] is None and row.question and ledger.wordings]
    questions = [rows[i].question for i in asked]
    if questions:
        matches = view.memory.same_facts(questions, view.session.make_keys(view.manifest, questions))
        for i, same in zip(asked, matches, strict=True):
            owners[i] = ledger.wordings[same[0][0]].owner if same else None
    return [
        [
            ref
            for ref in ledger.lineages[owner]
            if exact_match(row.answer or ledger.facts[owner].answer, [ledger.facts[ref].answer])
        ]
        if owner
        else []
        for row, owner in zip(rows, owners, strict=True)
    ]


def unknown_facts(view: View, rows: Sequence[Row]) -> list[Problem]:
    """The rows of a retraction that name no fact in use."""
    reason = "names no fact in use, or not with this answer"
    return [
        Problem(row.line, reason)
        for row, refs in zip(rows, _named_facts(view, rows), strict=True)
        if not refs
    ]


def retract(view: View, file: FactsFile) -> tuple[Operation, Retraction]:
    refs = sorted({ref for found in _named_facts(view, file.rows) for ref in found})
    after = View(
        view.session,
        view.manifest,
        dataclasses.replace(view.state, retracted=view.state.retracted | set(refs)),
    )
    revived = sorted(after.ledger.lineages.keys() - view.ledger.lineages.keys())

    def describe(refs: list[Ref]) -> list[Retracted]:
        return [
            Retracted(view.ledger.facts[r].questions[0], view.ledger.facts[r].answer, r.phase) for r in refs
        ]

    counts = {"retracted": len(refs), "revived": len(revived)}
    operation = Operation(
        "retract",
        view.state.active,
        source=file.name,
        sha256=file.sha256,
        counts=counts,
        retracted=tuple(refs),
    )
    return operation, Retraction(describe(refs), describe(revived), file.skipped, file.unit)
