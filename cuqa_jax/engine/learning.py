"""Turns facts into a phase on disk: encode, train each part, check every answer, write."""

import dataclasses
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuqa_jax import progress
from cuqa_jax.config import Settings
from cuqa_jax.data.packing import Ragged
from cuqa_jax.engine import answering, limits
from cuqa_jax.engine.views import Part, View
from cuqa_jax.errors import StoreError
from cuqa_jax.facts import Fact
from cuqa_jax.methods import teaching
from cuqa_jax.metrics import exact_match
from cuqa_jax.model import encoding, lora
from cuqa_jax.results import Miss
from cuqa_jax.store import disk, phases
from cuqa_jax.store.manifest import Phase
from cuqa_jax.training.snapshots import Snapshots


def learn(earlier: View, facts: Sequence[Fact], settings: Settings) -> tuple[Path, Phase, list[Miss]]:
    """Trains a phase in a draft folder, or resumes the run that was training the same one.

    Returns:
        The folder, the phase's record, and the questions that were not learned.
    """
    backbone = earlier.session.backbone(earlier.manifest)
    below = earlier.state.active if settings.plugin.cumulative else ()
    identity = repr((facts, settings, below, backbone.fingerprint))
    run = earlier.session.folder.run(disk.digest(identity.encode()))
    draft = run / "phase"
    draft.mkdir(exist_ok=True)

    answers = backbone.tokenizer.encode([fact.answer for fact in facts])
    rank, starts = teaching.plan([len(answer) for answer in answers], settings)
    frozen = [(earlier.plugin(Part(number, 0)), earlier.manifest.phases[number].alpha) for number in below]
    unlearned: list[Miss] = []
    with progress.bar("Learning", len(facts), "facts") as bar:
        for part, (start, stop) in enumerate(itertools.pairwise([*starts, len(facts)])):
            misses = _finished_part(run, part)
            if misses is None:
                snapshots = Snapshots(run / f"snapshots-{part}")
                plugin, misses = _learn_part(
                    earlier, facts[start:stop], rank, settings, frozen, snapshots, bar
                )
                _finish_part(run, part, plugin, misses)
                disk.remove(run / f"snapshots-{part}")
            unlearned += misses
            bar.update(stop - bar.n)
    phases.write_facts(draft, facts)
    return draft, Phase(settings.flat(), rank, starts, disk.hash_files(draft)), unlearned


def _learn_part(
    earlier: View,
    facts: Sequence[Fact],
    rank: int,
    settings: Settings,
    frozen: list[tuple[lora.Plugin, float]],
    snapshots: Snapshots,
    bar: Any,
) -> tuple[lora.Plugin, list[Miss]]:
    backbone = earlier.session.backbone(earlier.manifest)
    questions = [question for fact in facts for question in fact.questions]
    numbers = np.repeat(np.arange(len(facts)), [len(fact.questions) for fact in facts])
    tokens = limits.question_tokens(
        backbone.tokenizer, [*questions, *teaching.SPARE_QUESTIONS], settings.decoding
    )
    encoded = encoding.encode(backbone.model, tokens)
    answers = Ragged.of(backbone.tokenizer.encode([fact.answer for fact in facts]))
    codes = lora.fact_codes([fact.name for fact in facts])

    done = bar.n
    lesson = teaching.Material(encoded, numbers, answers, codes)
    plugin, leads = teaching.teach(
        backbone.model,
        lesson,
        rank,
        settings,
        frozen,
        snapshots,
        lambda share: bar.update(max(0, done + int(share * len(facts)) - bar.n)),
    )

    bank = lora.Bank.of(
        [*(p for p, _ in frozen), plugin], [*(alpha for _, alpha in frozen), settings.plugin.alpha]
    )
    gates = bank.gates(np.full(len(questions), len(frozen)), settings.plugin.cumulative)
    owners = [facts[number] for number in numbers.tolist()]
    outputs = answering.generate_plugged(
        backbone, encoded, np.arange(len(questions)), owners, bank, gates, settings.decoding, leads
    )
    return plugin, [
        Miss(question, fact.answer, output.text)
        for question, fact, output in zip(questions, owners, outputs, strict=True)
        if not exact_match(output.text, (fact.answer, *fact.aliases))
    ]


def _finish_part(run: Path, part: int, plugin: lora.Plugin, misses: list[Miss]) -> None:
    for leftover in (run / "phase").glob(f"{phases.part_name(part)}.*"):
        disk.remove(leftover)
    folder = run / "phase" / phases.part_name(part)
    disk.remove(folder)
    phases.write_part(run / "phase", part, plugin)
    receipt = {"hashes": disk.hash_files(folder), "misses": [dataclasses.astuple(miss) for miss in misses]}
    (run / f"part-{part}.json").write_text(json.dumps(receipt))


def _finished_part(run: Path, part: int) -> list[Miss] | None:
    """The misses of a part that an interrupted run finished, or None if it must be trained."""
    try:
        receipt = json.loads((run / f"part-{part}.json").read_bytes())
        disk.require_intact(run / "phase" / phases.part_name(part), receipt["hashes"])
    except (OSError, ValueError, StoreError):
        return None
    return [Miss(*miss) for miss in receipt["misses"]]
