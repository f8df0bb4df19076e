"""Time, memory and accuracy of updates of any size, each as a whole `cuqa update` process."""

import tempfile
from pathlib import Path
from typing import Any

from cuqa_jax.bench import zsre
from cuqa_jax.bench.processes import timed
from cuqa_jax.qa import QA
from cuqa_jax.rows import Row


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def quality(store: Path, taught: list[Row], held_out: list[Row]) -> dict[str, Any]:
    scores = QA(store).evaluate(taught, paraphrases=held_out)
    assert scores.paraphrases is not None
    return {
        "store_mb": round(megabytes(store)),
        "exact_match": scores.exact_match,
        "paraphrases": vars(scores.paraphrases),
    }


def of_size(data_dir: Path, model: str, phases: str, count: int | None = None) -> dict[str, Any]:
    """The first `count` rows of some zsRE phases as one update, compilation included."""
    taught, held_out = zsre.taught_and_held_out(data_dir, phases, count)
    with tempfile.TemporaryDirectory() as folder:
        store, facts = Path(folder, "store"), zsre.write(Path(folder, "facts.json"), taught)
        flags = f"--store={store}", f"--facts={facts}", f"--model={model}"
        run = timed("cuqa_jax", "update", *flags, env={"CUQA_CACHE": f"{folder}/cache"})
        measured = {"phases": phases, "rows": len(taught), "seconds": run.seconds, "peak_gb": run.peak_gb}
        return measured | quality(store, taught, held_out)
