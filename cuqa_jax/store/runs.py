"""The files of an update in progress, from which the same command resumes."""

import dataclasses
import json
from pathlib import Path
from typing import NamedTuple

from cuqa_jax.results import Miss
from cuqa_jax.store import disk, phases
from cuqa_jax.store.folder import StoreFolder


class Outcome(NamedTuple):
    """A part's wrong answers, and the questions that may not get exactly their fact's answer."""

    misses: list[Miss]
    doubtful: list[str]


class Run:
    """`identity` is everything that decides the run's result."""

    def __init__(self, store: StoreFolder, identity: bytes) -> None:
        self._store = store
        self._folder = store.run(disk.digest(identity))
        self.draft = self._folder / "phase"
        self.draft.mkdir(exist_ok=True)

    def snapshots(self, part: int) -> Path:
        return self._folder / f"snapshots-{part}"

    def keep(self) -> None:
        self._store.keep_run(self._folder)

    def _receipt(self, part: int) -> Path:
        return self._folder / f"part-{part}.json"

    def finish_part(self, part: int, plugin: phases.Plugin, outcome: Outcome) -> None:
        folder = self.draft / phases.part_name(part)
        for leftover in (folder, *self.draft.glob(f"{folder.name}.*")):
            disk.remove(leftover)
        phases.write_part(self.draft, part, plugin)
        receipt = {
            "hashes": disk.hash_files(folder),
            "misses": [dataclasses.astuple(miss) for miss in outcome.misses],
            "doubtful": outcome.doubtful,
        }
        self._receipt(part).write_text(json.dumps(receipt))
        disk.remove(self.snapshots(part))
        self.keep()

    def finished_part(self, part: int) -> Outcome | None:
        """The outcome of a part that an interrupted run finished, or None if it must be trained."""
        try:
            receipt = json.loads(self._receipt(part).read_bytes())
        except (OSError, ValueError):
            return None
        if any(disk.damage(self.draft / phases.part_name(part), receipt["hashes"])):
            return None
        return Outcome([Miss(*miss) for miss in receipt["misses"]], receipt["doubtful"])
