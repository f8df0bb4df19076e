"""Slices of the CuQA authors' zsRE files."""

import json
from pathlib import Path

from cuqa_jax.data.reading import read_facts
from cuqa_jax.rows import Row


def rows(data_dir: Path, split: str, phases: str) -> list[Row]:
    paths = (data_dir / f"cuqa/zsRE/{split}/zeroshot_{split}_{phase}_4to1.json" for phase in phases)
    return [row for path in paths for row in read_facts(path).rows]


def taught_and_held_out(data_dir: Path, phases: str, count: int | None = None) -> tuple[list[Row], list[Row]]:
    """The first `count` rows, and one unseen paraphrase for each of their facts."""
    taught = rows(data_dir, "train", phases)[:count]
    ids = {row.id for row in taught}
    return taught, [row for row in rows(data_dir, "dev", phases) if row.id in ids]


def unrelated(data_dir: Path, count: int) -> list[str]:
    return [row.question for row in read_facts(data_dir / "cuqa/zsRE/dev/zeroshot_dev_A.json").rows[:count]]


def write(path: Path, facts: list[Row]) -> Path:
    path.write_text(
        json.dumps(
            [{key: getattr(row, key) for key in ("question", "answer", "aliases", "id")} for row in facts]
        )
    )
    return path
