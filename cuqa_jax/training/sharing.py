"""Lets several processes share a list of runs, each of which keeps its result in a file."""

import contextlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import filelock

from cuqa_jax.store import disk


def write_json(path: Path, content: Any) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(content, indent=1, ensure_ascii=False), encoding="utf-8")
    disk.publish(draft, path)


def share(runs: Mapping[Path, Callable[[], None]], locks: Path) -> dict[Path, Any]:
    """Calls each run whose JSON file is missing, to write it, and returns every file's content."""
    # First the runs that no other process has taken. Then wait for those, in case their process dies.
    for waiting in (False, True):
        for path, run in runs.items():
            lock = filelock.FileLock(locks / f"{path.stem}.lock", blocking=waiting)
            with contextlib.suppress(filelock.Timeout), lock:
                if not path.exists():
                    run()
    return {path: json.loads(path.read_bytes()) for path in runs}
