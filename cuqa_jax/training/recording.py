"""Writes training metrics to a JSON Lines file and to TensorBoard."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from cuqa_jax import hosts
from cuqa_jax.errors import InputError

# (series, step, values)
Record = Callable[[str, int, dict[str, float]], None]


def nowhere(series: str, step: int, values: dict[str, float]) -> None:
    """Records nothing."""


@contextlib.contextmanager
def recording(folder: str | os.PathLike[str] | None) -> Iterator[Record]:
    """Appends to `folder`, so a resumed run continues its curves."""
    if not folder or hosts.number():
        yield nowhere
        return
    from tensorboardX import SummaryWriter

    if "://" in os.fspath(folder):
        raise InputError(f"Metrics go to a folder on this machine, not to {folder}.")
    path = Path(folder).expanduser().absolute()
    with contextlib.ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            lines = stack.enter_context((path / "metrics.jsonl").open("a", buffering=1))
        except OSError as error:
            raise InputError(f"Metrics cannot be written to {folder}: {error.strerror}.") from error
        board = stack.enter_context(SummaryWriter(str(path), flush_secs=10))

        def record(series: str, step: int, values: dict[str, float]) -> None:
            lines.write(
                json.dumps({"time": round(time.time(), 3), "series": series, "step": step, **values}) + "\n"
            )
            for name, value in values.items():
                board.add_scalar(f"{series}/{name}", value, step)

        yield record
