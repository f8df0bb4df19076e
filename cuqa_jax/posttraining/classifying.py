"""End tasks as text-to-text classification: the model reads a text and writes its label."""

import collections
import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from cuqa_jax import sharding
from cuqa_jax.config_files import Config, read_config
from cuqa_jax.data import packing
from cuqa_jax.data.reading import Source
from cuqa_jax.data.texts import Labelled, read_labelled
from cuqa_jax.data.tokenizer import Tokenizer
from cuqa_jax.engine import limits
from cuqa_jax.model import replying, seq2seq
from cuqa_jax.model.backbone import Backbone, precision
from cuqa_jax.model.t5 import T5
from cuqa_jax.posttraining import runs
from cuqa_jax.posttraining.settings import Training
from cuqa_jax.rows import MAX_QUESTION_TOKENS, Problem
from cuqa_jax.training import loop, outputs, recording, supervised
from cuqa_jax.training.snapshots import Snapshots

MAX_LABEL_TOKENS = 32

_WIDTHS = (64, 128, MAX_QUESTION_TOKENS)
_BATCH_TOKENS = 8192


@dataclasses.dataclass(frozen=True)
class Classifier:
    """A finished run: its folder, and how many examples each label had."""

    out: str
    labels: dict[str, int]


@dataclasses.dataclass(frozen=True)
class Scores:
    """`f1` has the labels of the scored rows. `other` counts outputs that are none of them, and so wrong."""

    count: int
    accuracy: float
    macro_f1: float
    f1: dict[str, float]
    other: int


def scores(labels: Sequence[str], predicted: Sequence[str]) -> Scores:
    given, guessed = collections.Counter(labels), collections.Counter(predicted)
    right = collections.Counter(a for a, b in zip(labels, predicted, strict=True) if a == b)
    f1 = {label: 2 * right[label] / (given[label] + guessed[label]) for label in sorted(given)}
    other = sum(guess not in given for guess in predicted)
    return Scores(len(labels), right.total() / len(labels), sum(f1.values()) / len(f1), f1, other)


def problems(tokenizer: Tokenizer, rows: Sequence[Labelled]) -> list[Problem]:
    """Texts that are too long, and labels that the model could never write."""
    labels = sorted({row.label for row in rows})
    faults = {labels[place]: why for place, why in limits.faults(tokenizer, labels, MAX_LABEL_TOKENS)}
    for label, written in zip(labels, tokenizer.decode(tokenizer.encode(labels)), strict=True):
        if written != label:
            faults[label] = f"{label[:40]!r} cannot be spelled in the model's vocabulary"
    in_texts = limits.faults(tokenizer, [row.text for row in rows], MAX_QUESTION_TOKENS)
    return [Problem(rows[place].line, f"the text {why}") for place, why in in_texts] + [
        Problem(row.line, f"the label {faults[row.label]}") for row in rows if row.label in faults
    ]


def fit(
    model: T5,
    tokenizer: Tokenizer,
    rows: Sequence[Labelled],
    settings: Training,
    dtype: str,
    snapshots: Snapshots | None = None,
    record: recording.Record = recording.nowhere,
) -> T5:
    """Fine-tunes a copy of the float32 `model`."""
    texts, labels, _ = zip(*rows, strict=True)
    examples = seq2seq.Examples(*(packing.Ragged.of(tokenizer.encode(side)) for side in (texts, labels)))
    loss, optimizer = runs.likelihood(settings, dtype), supervised.adamw(settings.weight_decay)
    program = loop.Program(loss, optimizer, sharding.Layout.of(model), settings.accumulation)
    steps = settings.steps or settings.epochs * len(examples.plan(np.arange(len(rows)), settings.batch_size))
    rate = supervised.warm_then_decay(settings.learning_rate)
    course = supervised.Passes(
        lambda epoch: examples, settings.batch_size, program.row_multiple, settings.seed, rate, steps=steps
    )
    with runs.watching("Fine-tuning", course, record) as watch:
        return loop.train(program, model, None, course, snapshots, watch)


def predict(model: T5, tokenizer: Tokenizer, texts: Sequence[str], dtype: str) -> list[str]:
    """What the model writes for each text, by greedy decoding over its whole vocabulary."""
    tokens = tokenizer.encode(texts)
    return tokenizer.decode(replying.replies(model, tokens, MAX_LABEL_TOKENS, dtype, _WIDTHS, _BATCH_TOKENS))


def score(model: T5, tokenizer: Tokenizer, rows: Sequence[Labelled], dtype: str) -> Scores:
    predicted = predict(model, tokenizer, [row.text for row in rows], dtype)
    return scores([row.label for row in rows], [text.lower() for text in predicted])


def _load(
    model: str | os.PathLike[str], data: Source, model_shards: int, options: dict[str, Any]
) -> tuple[Backbone, list[Labelled]]:
    backbone = functools.cache(lambda: Backbone.load(model, "float32", model_shards=model_shards))
    rows = read_labelled(data, check=lambda rows: problems(backbone().tokenizer, rows), **options)
    return backbone(), rows


def train(
    model: str | os.PathLike[str],
    data: Source,
    out: str | os.PathLike[str],
    *,
    config: Config = None,
    metrics: str | os.PathLike[str] | None = None,
    dtype: str = "auto",
    model_shards: int = 1,
    **options: Any,
) -> Classifier:
    """Fine-tunes `model` on labelled texts, into the new folder `out`. Calling it again resumes the run.

    Args:
        config: A TOML file, or fields of `Training`.
        options: As for `read_labelled`.
    """
    settings, dtype = Training().override(read_config(config)), precision(dtype)
    outputs.require_new(out)
    backbone, rows = _load(model, data, model_shards, options)
    with (
        outputs.drafting(out, (settings, dtype, backbone.fingerprint, rows)) as draft,
        recording.recording(metrics) as record,
    ):
        trained = fit(backbone.model, backbone.tokenizer, rows, settings, dtype, draft.snapshots(), record)
        draft.write_model(trained, backbone.folder)
    return Classifier(os.fspath(out), dict(collections.Counter(row.label for row in rows).most_common()))


def evaluate(
    model: str | os.PathLike[str], data: Source, *, dtype: str = "auto", model_shards: int = 1, **options: Any
) -> Scores:
    """Accuracy and macro-F1 of `model` on labelled texts."""
    dtype = precision(dtype)
    backbone, rows = _load(model, data, model_shards, options)
    return score(backbone.model, backbone.tokenizer, rows, dtype)
