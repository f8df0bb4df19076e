"""Time, memory and accuracy of updates, each as a whole `cuqa update` process."""

import importlib.util
import tempfile
from pathlib import Path
from typing import Any

from cuqa_jax.bench import zsre
from cuqa_jax.bench.processes import timed
from cuqa_jax.qa import QA


def _update(
    data_dir: Path, model: str, work: Path, phases: str, count: int | None, cold: bool
) -> dict[str, Any]:
    taught, held_out = zsre.taught_and_held_out(data_dir, phases, count)
    flags = ("update", f"--facts={zsre.write(work / 'facts.json', taught)}", f"--model={model}", "--json")
    result: dict[str, Any] = {"phases": phases, "rows": len(taught)}
    env = {"CUQA_CACHE": str(work / "cache")}
    if cold:
        result["first_run_seconds"] = timed("cuqa_jax", *flags, f"--store={work / 'first'}", env=env).seconds
    run = timed("cuqa_jax", *flags, f"--store={work / 'store'}", env=env)
    scores = QA(work / "store").evaluate(taught, paraphrases=held_out)
    assert scores.paraphrases is not None
    return result | {
        "seconds": run.seconds,
        "peak_gb": run.peak_gb,
        "store_mb": round(megabytes(work / "store")),
        "exact_match": scores.exact_match,
        "paraphrases": vars(scores.paraphrases),
    }


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def beside_peft(data_dir: Path, model: str) -> dict[str, Any]:
    """1,024 rows, with an empty and then a filled compilation cache, and the same in PyTorch + PEFT."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        result = _update(data_dir, model, work, "B", 1024, cold=True)
        if not importlib.util.find_spec("peft"):
            return result | {"peft": "not installed: it comes with the peers extra"}
        peer = timed("cuqa_jax.bench.peft_update", model, work / "facts.json", 1e-3, work / "peft")
    return result | {
        "peft": {"seconds": peer.seconds, "peak_gb": peer.peak_gb, **peer.result},
        "times_faster": round(peer.seconds / result["seconds"], 1),
        "times_faster_first_run": round(peer.seconds / result["first_run_seconds"], 1),
    }


def whole_phases(data_dir: Path, model: str, phases: str) -> dict[str, Any]:
    """Whole zsRE phases as one update, compilation included."""
    with tempfile.TemporaryDirectory() as folder:
        return _update(data_dir, model, Path(folder), phases, None, cold=False)
