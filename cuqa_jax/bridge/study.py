"""Prepares the data of the manual's experiment, and draws its results.

python -m cuqa_jax.bridge.study split FOLDER FILE...
python -m cuqa_jax.bridge.study plot IMAGE RESULTS.json...
"""

import hashlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from cuqa_jax.bridge.retrieval import BM25
from cuqa_jax.bridge.settings import RETRIEVED
from cuqa_jax.data.passages import read_with_passages
from cuqa_jax.data.reading import ReadOptions
from cuqa_jax.errors import CuqaError
from cuqa_jax.training.outputs import require_new

_PART_ENDS = {"train": 0.55, "dev": 0.7, "test": 1.0}
_LINES = {"retriever": ("top_", "Retriever's top k"), "reranker": ("reranker_top_", "Reranker's top k")}
_MARKS = {
    "no_retrieval": ("No retrieval", "x", "black"),
    "random": ("Random order", "v", "tab:gray"),
    "supervised": ("Bridge, supervised", "D", "tab:green"),
    "bridge": ("Bridge, reinforced", "o", "tab:red"),
    "silver": ("Silver ceiling", "*", "tab:purple"),
}


def part_of(question: str) -> str:
    place = int(hashlib.sha256(question.encode()).hexdigest()[:8], 16) / 16**8
    return next(part for part, end in _PART_ENDS.items() if place < end)


def split(out: str, files: Sequence[str]) -> None:
    """Pools the files' passages, gives each question BM25's best, and parts the questions by a hash."""
    folder, read = require_new(out), [q for file in files for q in read_with_passages(file, ReadOptions())]
    questions = {question.text: question for question in read}
    found = BM25([passage for question in read for passage in question.passages])(list(questions), RETRIEVED)
    folder.mkdir(parents=True, exist_ok=True)
    for part in _PART_ENDS:
        rows = [
            json.dumps({"question": text, "answers": question.answers, "passages": passages}) + "\n"
            for (text, question), passages in zip(questions.items(), found, strict=True)
            if part_of(text) == part
        ]
        (folder / f"{part}.jsonl").write_text("".join(rows))
        print(f"{part}: {len(rows)} questions")


def plot(out: str, files: Sequence[str]) -> None:
    """Exact match against prompt tokens, with a panel for each output of `cuqa bridge eval --json`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5 * len(files), 4.2), layout="constrained")
    for axes, file in zip(figure.subplots(1, len(files), squeeze=False)[0], files, strict=True):
        results = json.loads(Path(file).read_bytes())
        for whole, (prefix, label) in _LINES.items():
            points = [r for name, r in results.items() if name.startswith(prefix) or name == whole]
            pairs = sorted((r["prompt_tokens"], 100 * r["exact_match"]) for r in points)
            axes.plot(*zip(*pairs, strict=True), ".-", label=label)
        half = results["retriever"]["prompt_tokens"] / 2
        axes.axvline(half, color="gray", linestyle=":", label="Half the retriever's tokens")
        for name, (label, marker, color) in _MARKS.items():
            if result := results.get(name):
                x, y = result["prompt_tokens"], 100 * result["exact_match"]
                errors = [[abs(100 * end - y)] for end in result["interval"]]
                axes.errorbar(x, y, errors, fmt=marker, color=color, label=label, elinewidth=0.8)
        axes.set(title=Path(file).stem, xlabel="Prompt tokens", ylabel="Exact match (%)")
    axes.legend(fontsize="small", loc="lower right")
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[1] not in ("split", "plot"):
        sys.exit(__doc__)
    try:
        {"split": split, "plot": plot}[sys.argv[1]](sys.argv[2], sys.argv[3:])
    except (CuqaError, OSError) as error:
        sys.exit(str(error))
