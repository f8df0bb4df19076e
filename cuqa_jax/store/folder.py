"""A store's folder: its layout, its lock, and all-or-nothing commits.

Nothing counts until `store.json` names it, so whatever a killed writer leaves is only litter.
"""

import contextlib
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from cuqa_jax.errors import StoreError
from cuqa_jax.store import disk
from cuqa_jax.store.derived import Derived
from cuqa_jax.store.manifest import Manifest

_MANIFEST = "store.json"
_MANIFEST_DRAFT = "store.json.draft"
_LOCK = "store.lock"
_BASE_PREFIX = "base-model-"

_log = logging.getLogger(__name__)


class StoreFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if "://" in os.fspath(path) or not os.fspath(path):
            raise StoreError(f"A store must be a folder on this machine, not {os.fspath(path)!r}.")
        self.path = Path(path).expanduser().absolute()
        self.derived = Derived(self.path / "cache")
        self._lock = filelock.FileLock(self.path / _LOCK)
        self._latest: tuple[bytes, Manifest] | None = None

    def phase(self, number: int) -> Path:
        return self.path / "phases" / str(number)

    def base(self, fingerprint: str) -> Path:
        return self.path / f"{_BASE_PREFIX}{fingerprint[:12]}"

    def run(self, identity: str) -> Path:
        """The folder of an update in progress. Other interrupted updates are given up."""
        folder = self.path / "unfinished" / identity
        for other in folder.parent.glob("*"):
            if other != folder:
                disk.remove(other)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def manifest(self) -> Manifest | None:
        """The latest committed state: the same object for as long as nothing is committed."""
        try:
            data = (self.path / _MANIFEST).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StoreError(f"{self.path / _MANIFEST} cannot be read: {error.strerror}.") from error
        latest = self._latest
        if latest is None or latest[0] != data:
            latest = self._latest = (data, Manifest.from_bytes(data, self.path / _MANIFEST))
        return latest[1]

    def require_manifest(self) -> Manifest:
        if (manifest := self.manifest()) is None:
            raise StoreError(
                f"There is no store at {self.path}: it has no {_MANIFEST}. The first update creates one."
            )
        return manifest

    def has_files(self) -> bool:
        """Whether the folder holds more than what creating a store leaves before its first commit."""
        leftovers = (_LOCK, _MANIFEST_DRAFT, _BASE_PREFIX, "lost+found")
        return any(not path.name.startswith(leftovers) for path in self.path.glob("[!.]*"))

    def require_room(self) -> None:
        """Refuses to make a store among other files, which tidying could delete."""
        if self.has_files() and self.manifest() is None:
            raise StoreError(
                f"{self.path} has files but no {_MANIFEST}. A new store needs a new or empty folder."
            )

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Holds the writer's lock, waiting for it if need be. The system frees it if the process dies."""
        before = self.manifest()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                _log.warning("Waiting for another process that is writing to %s.", self.path)
                self._lock.acquire()
                before = self.manifest()
            try:
                yield
            finally:
                self._lock.release()
        except OSError as error:
            unchanged = " The store is as it was; run the command again to resume." * (
                self.manifest() is before
            )
            raise StoreError(f"Writing to {self.path} failed: {error}.{unchanged}") from error

    @contextlib.contextmanager
    def writing_if_free(self) -> Iterator[bool]:
        """For readers that could leave derived data behind, and lose nothing if they cannot."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self._lock.acquire(blocking=False))
                free = True
            except OSError:
                free = False
            with contextlib.suppress(OSError):
                yield free

    def copy_base(self, files: Sequence[Path], fingerprint: str) -> disk.Hashes:
        destination = self.base(fingerprint)
        draft = destination.with_suffix(".draft")
        disk.remove(draft)
        draft.mkdir()
        for file in files:
            shutil.copyfile(file, draft / file.name)
        disk.remove(destination)
        disk.publish(draft, destination)
        return disk.hash_files(destination)

    def add_phase(self, number: int, draft: Path) -> None:
        self.phase(number).parent.mkdir(exist_ok=True)
        disk.remove(self.phase(number))
        disk.publish(draft, self.phase(number))

    def commit(self, manifest: Manifest) -> None:
        (self.path / _MANIFEST_DRAFT).write_bytes(manifest.to_bytes())
        disk.publish(self.path / _MANIFEST_DRAFT, self.path / _MANIFEST)

    def tidy(self, manifest: Manifest) -> None:
        """Removes unfinished runs, and the phases and base models that `manifest` does not name."""
        named = {self.base(manifest.base.fingerprint), *map(self.phase, manifest.phases)}
        for pattern in ("phases/[0-9]*", f"{_BASE_PREFIX}*", "unfinished"):
            for path in set(self.path.glob(pattern)) - named:
                disk.remove(path)
