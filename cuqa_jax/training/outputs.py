"""The folder that a training command makes. It appears whole or not at all, and replaces nothing."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax

from cuqa_jax import hosts, sharding
from cuqa_jax.errors import InputError
from cuqa_jax.model import checkpoint
from cuqa_jax.model.t5 import T5
from cuqa_jax.store import disk
from cuqa_jax.training import preemption
from cuqa_jax.training.snapshots import Snapshots


def local(out: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(out) or not os.fspath(out):
        raise InputError(f"The output must be a folder on this machine, not {os.fspath(out)!r}.")
    return Path(out).expanduser().resolve()


def require_new(out: str | os.PathLike[str]) -> Path:
    """Refuses a path that holds anything. Call it before any slow work."""
    path = local(out)
    if path == Path.cwd() or (path.exists() and (not path.is_dir() or any(path.iterdir()))):
        raise InputError(f"{out} already exists. Name a new folder.")
    return path


class Draft:
    """A run in progress. What is written to `folder` becomes the output; `scratch` is thrown away."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.folder = scratch, scratch / "output"
        self.folder.mkdir(parents=True, exist_ok=True)

    def snapshots(self, stage: str = "training") -> Snapshots:
        return Snapshots(self.scratch / f"snapshots-{stage}")

    def write_model(self, model: T5, origin: Path) -> None:
        """Writes the weights, with the configuration and tokenizer of the model in `origin`."""
        weights = checkpoint.named(jax.tree.map(sharding.fetch, model))
        if not hosts.number():
            checkpoint.write(weights, origin, self.folder)


@contextlib.contextmanager
def drafting(out: str | os.PathLike[str], identity: object) -> Iterator[Draft]:
    """Works in `OUT.partial`, where a run with the same `repr(identity)` resumes, and then makes `OUT`.

    SIGTERM waits until the training loop has saved.
    """
    path, described = require_new(out), repr(identity).encode()
    hosts.require_same(described, "data, settings and base model")
    if hosts.number():
        with tempfile.TemporaryDirectory() as scratch, preemption.deferred():
            yield Draft(Path(scratch))
        return
    partial = path.with_name(f"{path.name}.partial")
    draft, lock = Draft(partial / disk.digest(described)), filelock.FileLock(partial / "lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"Another run is making {out}.") from error
    try:
        with preemption.deferred():
            yield draft
            disk.publish(draft.folder, path)
            disk.remove(draft.scratch)
    finally:
        lock.release()
    # Interrupted runs with other data or settings stay, since they may be resumed under this name later.
    (partial / "lock").unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        partial.rmdir()
