"""A store that is worked on through a local copy: one in a bucket, or one that another host writes.

The shared store has a local store's layout, less the cache. Files are fetched when needed and sent when
finished, and sending `store.json` commits.
"""

import contextlib
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

import fsspec

from cuqa_jax import hosts
from cuqa_jax.caches import cache_root
from cuqa_jax.errors import StoreError
from cuqa_jax.store import disk
from cuqa_jax.store.folder import LEASE, MANIFEST, TIDIED, UNFINISHED, StoreFolder
from cuqa_jax.store.lease import Lease
from cuqa_jax.store.manifest import Manifest


class Mirror(StoreFolder):
    """Hosts other than the leader take every step on their copy, and send nothing."""

    def __init__(self, url: str) -> None:
        try:
            self._files, self._root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise StoreError(f"{url} cannot be opened: {error}. For gs://, install the gcs extra.") from error
        self._root = self._root.rstrip("/")
        super().__init__(
            cache_root() / "mirrors" / f"{disk.digest(url.rstrip('/').encode())}-{hosts.number()}"
        )
        self.name = url.rstrip("/")
        self._leads = hosts.number() == 0
        self._lease = Lease(self._files, f"{self._root}/{LEASE}")

    def _shared(self, path: Path) -> str:
        return "/".join([self._root, *path.relative_to(self.path).parts])

    def _listed(self, path: Path) -> set[Path]:
        """The shared files below `path`, under their local names."""
        names = (name.removeprefix(f"{self._root}/") for name in self._files.find(self._shared(path)))
        return {self.path / name for name in names if not name.endswith("/")}

    def _fetch(self, path: Path) -> None:
        if not path.resolve().is_relative_to(self.path.resolve()):
            raise StoreError(f"{self.name} names a file outside itself: {path}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path / f".{uuid.uuid4().hex}"
        try:
            self._files.get_file(self._shared(path), os.fspath(draft))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _delete(self, paths: set[Path]) -> None:
        if self._leads and paths:
            self._files.rm([self._shared(path) for path in paths])

    def _send(self, paths: Sequence[Path]) -> None:
        if self._leads:
            self._lease.require()
            for path in paths:
                self._files.put_file(os.fspath(path), self._shared(path))

    def _send_folder(self, folder: Path) -> None:
        self._send([path for path in folder.rglob("*") if path.is_file()])

    def _manifest_bytes(self) -> bytes:
        try:
            return self._files.cat_file(f"{self._root}/{MANIFEST}")
        except OSError:
            raise
        except Exception as error:  # a missing login or a failed request, which have no common class
            raise StoreError(f"{self.name} cannot be reached: {error}") from error

    def _names(self) -> list[str]:
        names = self._files.ls(self._root, detail=False) if self._files.exists(self._root) else []
        return [Path(name).name for name in names if name.rstrip("/") != self._root]

    def damage(
        self, folder: Path, hashes: disk.Hashes, prefix: str = "", thorough: bool = False
    ) -> Iterator[str]:
        for name, digest in hashes.items():
            if name.startswith(prefix) and (thorough or any(disk.damage(folder, {name: digest}))):
                try:
                    self._fetch(folder / name)
                    faults = list(disk.damage(folder, {name: digest}))
                except OSError as error:
                    faults = [f"{folder / name} cannot be fetched: {error!r}."]
                yield from (fault.replace(os.fspath(self.path), self.name) for fault in faults)

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        with super()._exclusive(), self._lease.held() if self._leads else contextlib.nullcontext():
            yield

    @contextlib.contextmanager
    def writing_if_free(self) -> Iterator[bool]:
        with super().writing_if_free() as free:
            if free and (manifest := self.manifest()):
                super().tidy(manifest)  # what another machine erased must leave this copy too
            yield free

    def run(self, identity: str) -> Path:
        folder = super().run(identity)
        disk.remove(folder)
        folder.mkdir()
        for path in self._listed(folder):
            self._fetch(path)
        return folder

    def keep_run(self, folder: Path) -> None:
        # A run's files never change under one name, so only new names are sent.
        kept, shared = (
            {path for path in folder.rglob("*") if path.is_file()},
            self._listed(self.path / UNFINISHED),
        )
        self._send(sorted(kept - shared))
        self._delete(shared - kept)

    def copy_base(self, files: Sequence[Path], fingerprint: str) -> disk.Hashes:
        hashes = super().copy_base(files, fingerprint)
        self._send_folder(self.base(fingerprint))
        return hashes

    def add_phase(self, number: int, draft: Path) -> None:
        super().add_phase(number, draft)
        self._send_folder(self.phase(number))

    def _write_manifest(self, data: bytes) -> None:
        if self._leads:
            self._lease.require()
            self._files.pipe_file(f"{self._root}/{MANIFEST}", data)

    def loose_files(self, folder: Path) -> set[Path]:
        return self._listed(folder)

    def read_loose(self, path: Path) -> bytes:
        return self._files.cat_file(self._shared(path))

    def write_loose(self, path: Path, data: bytes) -> None:
        self._files.pipe_file(self._shared(path), data)

    def remove_loose(self, paths: Iterable[Path]) -> None:
        self._delete(set(paths))

    def tidy(self, manifest: Manifest) -> None:
        super().tidy(manifest)
        if self._leads:
            named = {folder / name for folder, hashes in self.hashed(manifest).items() for name in hashes}
            others = self._listed(self.path) - named
            self._delete(
                {p for p in others if any(fnmatch(f"{p.relative_to(self.path)}", f"{t}/*") for t in TIDIED)}
            )
