"""Speed of answering, and what a long history costs."""

import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cuqa_jax.bench import timing, updates, zsre
from cuqa_jax.bench.processes import timed
from cuqa_jax.qa import QA

_UPDATES, _FACTS_EACH = 100, 10


def _median_seconds(work: Callable[[], object]) -> float:
    return timing.median(work)["seconds"]


def _speeds(store: Path, questions: list[str]) -> dict[str, float]:
    qa, few = QA(store), questions[:: max(1, len(questions) // 25)]
    listed = store.with_suffix(".json")
    listed.write_text(json.dumps([{"question": question} for question in questions]))
    command = ("cuqa_jax", "ask", f"--store={store}")
    return {
        "questions": len(questions),
        "python_per_second": round(len(questions) / _median_seconds(lambda: qa.ask(questions))),
        "python_one_ms": round(1000 * _median_seconds(lambda: [qa.ask(q) for q in few]) / len(few), 1),
        "command_all_seconds": round(_median_seconds(lambda: timed(*command, f"--questions={listed}")), 2),
        "command_one_seconds": round(_median_seconds(lambda: timed(*command, questions[0])), 2),
    }


def speed(data_dir: Path, model: str) -> dict[str, Any]:
    """Unseen paraphrases of taught facts, and unrelated questions, which the base model answers."""
    taught, held_out = zsre.taught_and_held_out(data_dir, "E", 1024)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "store"
        QA(store, model).update(taught)
        return {
            "paraphrases": _speeds(store, [row.question for row in held_out]),
            "unrelated": _speeds(store, zsre.unrelated(data_dir, len(held_out))),
        }


def history(data_dir: Path, model: str) -> dict[str, Any]:
    """The same facts, one wording each, taught as 100 updates and as one."""
    taught, held_out = zsre.taught_and_held_out(data_dir, "D")
    facts = list({row.id: row for row in taught}.values())[: _UPDATES * _FACTS_EACH]
    ids = {row.id for row in facts}
    reworded = [row for row in held_out if row.id in ids]
    result: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        many, one = Path(folder) / "many", Path(folder) / "one"
        qa, seconds, sizes = QA(many, model), [], [0.0]
        for start in range(0, len(facts), _FACTS_EACH):
            started = time.perf_counter()
            qa.update(facts[start : start + _FACTS_EACH])
            seconds.append(time.perf_counter() - started)
            sizes.append(updates.megabytes(many))
        result["small_update_seconds"] = round(statistics.median(seconds), 2)
        result["small_update_most_mb"] = round(max(b - a for a, b in itertools.pairwise(sizes)), 2)
        QA(one, model).update(facts)
        for store in (many, one):
            result[store.name] = _speeds(store, [row.question for row in reworded])
            result[store.name]["paraphrase_exact_match"] = QA(store).evaluate(reworded).exact_match
    return result
