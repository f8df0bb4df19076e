"""The inputs of the comparisons with the peers, and what one comparison makes for the next."""

import functools
import importlib.util
import json
import tempfile
from pathlib import Path
from typing import Any

from cuqa_jax.bench import zsre
from cuqa_jax.bench.processes import timed
from cuqa_jax.bench.sides.files import Files
from cuqa_jax.data.packing import Ragged
from cuqa_jax.errors import InputError
from cuqa_jax.model.backbone import Backbone
from cuqa_jax.posttraining.corruption import Corpus
from cuqa_jax.posttraining.settings import Settings
from cuqa_jax.qa import QA

UPDATE_ROWS, FEW_ROWS, ASKED_OF_EACH_KIND = 1024, 256, 256

_SMALL_UPDATES, _SMALL_FACTS = 6, 10
_MARKER = "cuqa_bench"


def has_peers() -> bool:
    return all(map(importlib.util.find_spec, ("peft", "ctranslate2")))


def _lists(sequences: Ragged) -> list[list[int]]:
    return [sequences.ids[start : start + length].tolist() for start, length in sequences.spans]


class Workspace:
    """Rows of zsRE phase B, on which nothing was tuned. `folder` keeps the peer's adapter for later runs."""

    def __init__(self, data_dir: Path, model: str, folder: Path) -> None:
        marker = folder / _MARKER
        if any(folder.glob("*")) and not (marker.exists() and marker.read_text() == model):
            raise InputError(f"{folder} must be a new folder, or one from earlier benchmarks of {model}.")
        self.files = Files(folder, model)
        self.taught, self.held_out = zsre.taught_and_held_out(data_dir, "B", UPDATE_ROWS)
        folder.mkdir(parents=True, exist_ok=True)
        marker.write_text(model)
        later = zsre.rows(data_dir, "train", "B")[UPDATE_ROWS:]
        facts = [
            {"question": row.question, "answer": row.answer}
            for row in {row.id: row for row in later}.values()
        ]
        backbone, settings, few = Backbone.load(model), Settings(), self.taught[:FEW_ROWS]
        self.arch, self.tokenizer = backbone.model.arch, backbone.tokenizer
        windows = Corpus.of(backbone, [row.question for row in later], settings.length).sample(
            settings.batch_size, 0
        )
        for name, rows in {
            "facts": self.taught,
            "few": few,
            "paraphrases": self.held_out[:ASKED_OF_EACH_KIND],
        }.items():
            zsre.write(folder / f"{name}.json", rows)
        for name, content in {
            "unrelated": [
                {"question": question} for question in zsre.unrelated(data_dir, ASKED_OF_EACH_KIND)
            ],
            "small": [facts[i * _SMALL_FACTS : (i + 1) * _SMALL_FACTS] for i in range(_SMALL_UPDATES)],
            "few_tokens": [
                self.tokenizer.encode([getattr(row, side) for row in few]) for side in ("question", "answer")
            ],
            "windows": [_lists(windows.inputs), _lists(windows.targets)],
        }.items():
            (folder / f"{name}.json").write_text(json.dumps(content))

    def run(self, side: str, task: str) -> dict[str, Any]:
        """A side's result, with its peak memory. Its compile cache starts empty."""
        with tempfile.TemporaryDirectory() as cache:
            run = timed(
                f"cuqa_jax.bench.sides.{side}",
                task,
                self.files.folder,
                self.files.model,
                env={"CUQA_CACHE": cache},
            )
        return {"seconds": run.seconds} | (run.result or {}) | {"peak_gb": run.peak_gb}

    @functools.cached_property
    def flops_limit(self) -> float:
        return self.run("ours", "matmul")["flops"]

    def peer_update(self) -> dict[str, Any]:
        """The peer's update as a whole process. It is slow, so it runs once for each folder."""
        if not (record := self.files.folder / "peer_update.json").exists():
            record.write_text(json.dumps(self.run("torch_training", "update")))
        return self.files.read("peer_update")

    def prepare_answering(self) -> None:
        if not (self.files.store / "phases").exists():
            QA(self.files.store, self.files.model).update(self.taught)
        if has_peers() and not (self.files.folder / "ct2-unrelated/model.bin").exists():
            self.peer_update()
            self.run("torch_answers", "convert")
