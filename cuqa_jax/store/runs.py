"""The files of an update in progress, from which the same command resumes."""

import dataclasses
import json
from pathlib import Path

from cuqa_jax.results import Miss
from cuqa_jax.store import disk, phases
from cuqa_jax.store.folder import StoreFolder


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

    def finish_part(self, part: int, plugin: phases.Plugin, misses: list[Miss]) -> None:
        folder = self.draft / phases.part_name(part)
        for leftover in (folder, *self.draft.glob(f"{folder.name}.*")):
            disk.remove(leftover)
        phases.write_part(self.draft, part, plugin)
        receipt = {
            "hashes": disk.hash_files(folder),
            "misses": [dataclasses.astuple(miss) for miss in misses],
        }
        self._receipt(part).write_text(json.dumps(receipt))
        disk.remove(self.snapshots(part))
        self.keep()

    def finished_part(self, part: int) -> list[Miss] | None:
        """The misses of a part that an interrupted run finished, or None if it must be trained."""
        try:
            receipt = json.loads(self._receipt(part).read_bytes())
        except (OSError, ValueError):
            return None
        if any(disk.damage(self.draft / phases.part_name(part), receipt["hashes"])):
            return None
        return [Miss(*miss) for miss in receipt["misses"]]
