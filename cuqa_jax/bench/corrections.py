"""Whether corrections hold, in generated answers."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

from cuqa_jax.bench import zsre
from cuqa_jax.data.reading import ReadOptions, read_facts
from cuqa_jax.qa import QA
from cuqa_jax.rows import Row


def _timelines(data_dir: Path, qa: QA) -> dict[str, Any]:
    """Real changes: each question's previous answer, and then its current one, with no ids to help."""
    path = data_dir / "situatedqa/timelines.jsonl"
    previous, current = (
        read_facts(path, ReadOptions(answer_column=column, id_column="", skip_bad_rows=True)).rows
        for column in ("prev_answers", "cur_answers")
    )
    qa.update(previous)
    superseded = qa.update(current).superseded
    changed = {row.question for row in previous}
    return {
        "previous": len(previous),
        "current": len(current),
        "superseded": len(superseded),
        "exact_match": qa.evaluate(current).exact_match,
        "exact_match_of_corrected": qa.evaluate(
            [row for row in current if row.question in changed]
        ).exact_match,
    }


def _reworded(data_dir: Path, qa: QA) -> dict[str, Any]:
    """Each fact gets another fact's answer, in one wording and with no id, and is asked in the others."""
    taught, held_out = zsre.taught_and_held_out(data_dir, "B", 2048)
    qa.update(taught)
    answers = [row.answer for row in held_out]
    new_answers = {row.id: answer for row, answer in zip(held_out, answers[7:] + answers[:7], strict=True)}
    stored = {row.id: row.question for row in taught}
    result = {}
    for name, wordings in (
        ("stored_wording", stored),
        ("unseen_wording", {r.id: r.question for r in held_out}),
    ):
        qa.update([Row(wordings[fact], answer) for fact, answer in new_answers.items()])
        others = [
            dataclasses.replace(row, answer=new_answers[row.id], aliases=())
            for row in taught
            if row.id in new_answers and row.question != wordings[row.id]
        ]
        result[name] = {"count": len(others), "exact_match": qa.evaluate(others).exact_match}
        qa.rollback(1)
    return result


def run(data_dir: Path, model: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        return {
            "timelines": _timelines(data_dir, QA(first, model)),
            "zsre": _reworded(data_dir, QA(second, model)),
        }
