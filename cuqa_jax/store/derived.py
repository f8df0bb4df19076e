"""Data that a store can make again, such as keys and the index. A damaged entry counts as absent."""

import json
from collections.abc import Callable, Collection
from pathlib import Path

from cuqa_jax.store import disk

_HASHES = "hashes.json"


class Derived:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, name: str) -> Path | None:
        entry = self._folder / name
        try:
            hashes = dict(json.loads((entry / _HASHES).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        return None if any(disk.damage(entry, hashes)) else entry

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        """Needs the store's lock."""
        entry = self._folder / name
        disk.remove(entry)
        entry.mkdir(parents=True)
        write(entry)
        (entry / _HASHES).write_text(json.dumps(disk.hash_files(entry)))

    def keep_only(self, names: Collection[str]) -> None:
        for entry in self._folder.glob("*"):
            if entry.name not in names:
                disk.remove(entry)
