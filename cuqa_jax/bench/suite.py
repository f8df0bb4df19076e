"""The benchmarks by name."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cuqa_jax.bench import answers, corrections, selector, updates
from cuqa_jax.errors import InputError

BENCHMARKS: dict[str, Callable[[Path, str], dict[str, Any]]] = {
    "update": updates.beside_peft,
    "ask": answers.speed,
    "update_15k": functools.partial(updates.whole_phases, phases="B"),
    "update_60k": functools.partial(updates.whole_phases, phases="BCDE"),
    "history": answers.history,
    "corrections": corrections.run,
    "selector": selector.run,
    "index": lambda data_dir, model: selector.run_scale(),
}
_USUAL = ("update", "ask")


def run(names: Sequence[str], data_dir: str | None, model: str | None) -> Iterator[dict[str, Any]]:
    if unknown := sorted(set(names) - set(BENCHMARKS)):
        raise InputError(
            f"There is no benchmark {unknown[0]!r}. The benchmarks are: {', '.join(BENCHMARKS)}."
        )
    if not data_dir and list(names) != ["index"]:
        raise InputError(
            "cuqa bench needs --data_dir: a folder of public data, laid out as in docs/benchmarks.md."
        )
    model = model or "google-t5/t5-small"
    for name in names or _USUAL:
        yield {
            "benchmark": name,
            "model": model,
            **BENCHMARKS[name](Path(data_dir or "").expanduser(), model),
        }
