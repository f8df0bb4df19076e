"""The files of one phase: its facts, an Orbax checkpoint for each part of its plug-in, and its last check."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cuqa_jax import arrays
from cuqa_jax.facts import Fact
from cuqa_jax.store.folder import StoreFolder
from cuqa_jax.store.manifest import FACTS_FILE, Phase

Plugin = list[dict[str, dict[str, Any]]]

_CHECK_FILE = "check.json"


def write_facts(folder: Path, facts: Sequence[Fact]) -> None:
    lines = (json.dumps(vars(fact), ensure_ascii=False) + "\n" for fact in facts)
    (folder / FACTS_FILE).write_bytes("".join(lines).encode())


def read_facts(store: StoreFolder, number: int, phase: Phase) -> list[Fact]:
    folder = store.intact(store.phase(number), phase.hashes, FACTS_FILE)
    saved = json.loads(b"[" + b",".join((folder / FACTS_FILE).read_bytes().splitlines()) + b"]")
    return [
        Fact(tuple(f["questions"]), f["answer"], tuple(f["aliases"]), tuple(f["ids"]), f["source"], f["line"])
        for f in saved
    ]


class Check(NamedTuple):
    """In `dtype`, greedy decoding gave each of the phase's questions its answer, but for the `doubtful`."""

    dtype: str
    doubtful: frozenset[str]


def write_check(folder: Path, check: Check) -> None:
    (folder / _CHECK_FILE).write_text(json.dumps({"dtype": check.dtype, "doubtful": sorted(check.doubtful)}))


def read_check(store: StoreFolder, number: int, phase: Phase) -> Check | None:
    if _CHECK_FILE not in phase.hashes:
        return None
    saved = json.loads(
        (store.intact(store.phase(number), phase.hashes, _CHECK_FILE) / _CHECK_FILE).read_bytes()
    )
    return Check(saved["dtype"], frozenset(saved["doubtful"]))


def part_name(part: int) -> str:
    return f"plugin-{part}"


def write_part(folder: Path, part: int, plugin: Plugin) -> None:
    """Stacks the blocks, because a checkpoint of few arrays restores fastest."""
    stacked = {
        f"{site}_{name}": np.stack([block[site][name] for block in plugin])
        for site, matrices in plugin[0].items()
        for name in matrices
    }
    arrays.save(folder / part_name(part), stacked)


def read_part(store: StoreFolder, number: int, phase: Phase, part: int) -> Plugin:
    folder = store.intact(store.phase(number), phase.hashes, f"{part_name(part)}/")
    stacked = arrays.load(folder / part_name(part))
    plugin: Plugin = [{} for _ in next(iter(stacked.values()))]
    for key, matrices in stacked.items():
        site, name = key.split("_", 1)
        for block, matrix in zip(plugin, matrices, strict=True):
            block.setdefault(site, {})[name] = matrix
            if name == "c" and f"{site}_a" in stacked:  # LoRA had no D before format 3
                block[site].setdefault("d", np.zeros_like(matrix))
    return plugin
