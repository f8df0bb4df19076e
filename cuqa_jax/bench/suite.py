"""The benchmarks by name."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cuqa_jax.bench import answers, corrections, large, selector, updates
from cuqa_jax.errors import InputError

_ON_DATA: dict[str, Callable[[Path, str], dict[str, Any]]] = {
    "update": updates.beside_peft,
    "ask": answers.speed,
    "update_15k": functools.partial(updates.whole_phases, phases="B"),
    "update_60k": functools.partial(updates.whole_phases, phases="BCDE"),
    "history": answers.history,
    "corrections": corrections.run,
    "selector": selector.run,
}
_SYNTHETIC = {"gpu": large.accelerator, "xxl": large.xxl_memory, "index": selector.run_scale}


def run(names: Sequence[str], data_dir: str | None, model: str | None) -> Iterator[dict[str, Any]]:
    """Without names, it runs `update` and `ask` if there is data, and `gpu` if there is none."""
    known = [*_ON_DATA, *_SYNTHETIC]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no benchmark {unknown[0]!r}. The benchmarks are: {', '.join(known)}.")
    if not data_dir and set(names) & set(_ON_DATA):
        raise InputError("That benchmark needs --data_dir: public data, laid out as in docs/benchmarks.md.")
    model = model or "google-t5/t5-small"
    for name in names or (("update", "ask") if data_dir else ("gpu",)):
        if name in _SYNTHETIC:
            yield {"benchmark": name, **_SYNTHETIC[name]()}
        else:
            yield {
                "benchmark": name,
                "model": model,
                **_ON_DATA[name](Path(data_dir or "").expanduser(), model),
            }
