"""The public domains of the comparison: each has plain text and an end task."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from cuqa_jax.data import texts
from cuqa_jax.data.texts import Labelled

_T = TypeVar("_T")

_SPLITS = ("test", "dev", "train")


@dataclasses.dataclass(frozen=True)
class Domain:
    """Text and labelled rows to train on, and those of the split that is scored."""

    text: list[str]
    held_out: list[str]
    task: list[Labelled]
    held_out_task: list[Labelled]


def _pubmed(folder: Path) -> list[str]:
    def abstracts(articles: dict[str, dict]) -> list[str]:
        return [" ".join([*article["CONTEXTS"], article["LONG_ANSWER"]]) for article in articles.values()]

    return texts.read_nested(folder / "pubmedqa_ori_pqal.json", abstracts)


def _yelp(folder: Path) -> list[str]:
    names = ("dev.0", "dev.1", "test.0", "test.1")
    return [text for name in names for text in texts.read_texts(folder / f"yelp.{name}")]


def _scicite(folder: Path) -> list[str]:
    return texts.read_texts(folder / "scicite_train.jsonl", skip_bad_rows=True)


# Each domain's text, and the folder of its end task.
DOMAINS: dict[str, tuple[Callable[[Path], list[str]], str]] = {
    "pubmed": (_pubmed, "chemprot"),
    "restaurant": (_yelp, "restaurant"),
    "ai": (_scicite, "scierc"),
    "acl": (_scicite, "acl_arc"),
}


def _split(items: Sequence[_T]) -> dict[str, list[_T]]:
    """A tenth, a tenth and the rest of the distinct items, the same in every run."""
    distinct = list(dict.fromkeys(items))
    order = np.random.default_rng(0).permutation(len(distinct))
    parts = np.split(order, [len(order) // 10, len(order) // 5])
    return {name: [distinct[i] for i in part] for name, part in zip(_SPLITS, parts, strict=True)}


def _task(folder: Path, split: str) -> tuple[list[Labelled], list[Labelled]]:
    if folder.name != "restaurant":
        return texts.read_labelled(folder / "train.jsonl"), texts.read_labelled(folder / f"{split}.jsonl")
    # It has no development file. The last tenth serves, since a sentence's aspects are adjacent.
    rows = texts.read_labelled(folder / "Restaurants_Train.xml.seg")
    cut = len(rows) * 9 // 10
    if split == "dev":
        return rows[:cut], rows[cut:]
    return rows[:cut], texts.read_labelled(folder / "Restaurants_Test_Gold.xml.seg")


def load(data_dir: Path, name: str, split: str) -> Domain:
    read, task = DOMAINS[name]
    text = _split(read(data_dir / "domains" / "unlabelled"))
    return Domain(text["train"], text[split], *_task(data_dir / "domains" / task, split))


def general(data_dir: Path, split: str) -> list[str]:
    """Wikipedia passages of Natural Questions, which nothing trains on."""
    path = data_dir / "nq" / "nq-open-oracle.jsonl.gz"
    return _split(texts.read_nested(path, lambda row: [passage["text"] for passage in row["ctxs"]]))[split]
