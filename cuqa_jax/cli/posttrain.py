"""`cuqa posttrain`, the end tasks and comparison that judge it, and `cuqa rebase`."""

from collections.abc import Iterator
from typing import Any

from cuqa_jax.cli import printing
from cuqa_jax.cli.command import Command, show
from cuqa_jax.cli.options import DEVICES, Flag, Options
from cuqa_jax.errors import InputError
from cuqa_jax.qa import QA

_TEXTS = ("text_column", "encoding", "sheet", "skip_bad_rows")
_LABELLED = (*_TEXTS, "label_column")
_OWN = {
    "model": Flag(str, "A Hugging Face name or a folder."),
    "config": Flag(str, "A TOML file of settings. --config.key=value changes one."),
    "text": Flag(list, "A text file, a file with a text column, a TFDS name, or - for standard input"),
    "steps": Flag(int, "How many steps to train. The default is three passes over the data."),
    "held_out": Flag(str, "More of the domain's text, to score before and after."),
    "general": Flag(str, "Text from outside the domain, to score before and after."),
    "data": Flag(str, "A file or TFDS name with text and label columns, or a SemEval .seg file."),
    "text_column": Flag(str, "The column of texts, if it is not named text."),
    "label_column": Flag(str, "The column of labels, if it is not named label."),
}


def _named(options: Options, *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names}


def _config(options: Options) -> dict[str, Any]:
    if options["steps"] == 0:
        raise InputError("--steps must be at least 1.")
    return options.config | ({"steps": options["steps"]} if options["steps"] else {})


def posttrain(options: Options) -> None:
    """Adapt a model to a domain's plain text, sparing the units that general knowledge needs."""
    devices = options.devices()
    from cuqa_jax.posttraining.posttrain import PostTraining, posttrain

    def as_text(result: PostTraining) -> Iterator[str]:
        origin = "came with the model" if result.inherited else "was measured"
        yield f"{result.out}: {result.steps:,} steps on a text of {result.tokens:,} tokens."
        yield f"Importance {origin}, with a mean of {result.mean_importance:.2f}."
        for name, losses in result.losses.items():
            yield f"Loss on {name.replace('_', '-')} text: {' -> '.join(f'{loss:.3f}' for loss in losses)}"

    named = _named(options, "out", "held_out", "general", "metrics", *_TEXTS)
    result = posttrain(options["model"], *options["text"], config=_config(options), **named, **devices)
    show(options, [result], as_text)


def compare(options: Options) -> None:
    """Compare post-training under each mask, on public domains and their end tasks."""
    from cuqa_jax.posttraining import comparison, summary

    model = options["model"] or comparison.DEFAULT_MODEL
    named = _named(options, "data_dir", "out")
    rows = comparison.compare(model=model, config=options.config, **named, **options.devices())
    if not options["json"]:
        print(*summary.HEADER, sep="\n")
    show(options, rows, lambda row: [row.as_markdown()])


def train(options: Options) -> None:
    """Fine-tune a model to write each text's label."""
    devices = options.devices()
    from cuqa_jax.posttraining import classifying

    def as_text(result: classifying.Classifier) -> Iterator[str]:
        yield f"{result.out}: trained on {sum(result.labels.values()):,} texts."
        yield from (f"  {count:7,}  {label}" for label, count in result.labels.items())

    named = _named(options, "model", "data", "out", "metrics", *_LABELLED)
    show(options, [classifying.train(config=_config(options), **named, **devices)], as_text)


def evaluate(options: Options) -> None:
    """Score a model's labels, by accuracy and macro-F1."""
    devices = options.devices()
    from cuqa_jax.posttraining import classifying

    def as_text(result: classifying.Scores) -> Iterator[str]:
        yield f"Macro-F1 {result.macro_f1:.2%}, accuracy {result.accuracy:.2%}, on {result.count:,} texts."
        yield from (f"  {f1:7.2%}  {label}" for label, f1 in result.f1.items())
        if result.other:
            yield f"Outputs that are none of these labels: {result.other:,}"

    show(options, [classifying.evaluate(**_named(options, "model", "data", *_LABELLED), **devices)], as_text)


def rebase(options: Options) -> None:
    """Teach a store's live facts on another base model, as a new store."""
    old = QA(options["store"], config=options.config, **options.devices())
    show(options, [old.rebase(options["model"], options["out"])], printing.update)


_TRAINING = ("steps", "config", "metrics", "json", *DEVICES)

COMMANDS = {
    "posttrain": Command(
        posttrain, ("model", "text", "out"), ("held_out", "general", *_TRAINING, *_TEXTS), own=_OWN
    ),
    "posttrain compare": Command(
        compare,
        ("data_dir", "out"),
        ("model", "config", "json", "dtype", "model_shards"),
        own=_OWN | {"model": Flag(str, "The model to start from. The default is google-t5/t5-small.")},
    ),
    "classify train": Command(train, ("model", "data", "out"), (*_TRAINING, *_LABELLED), own=_OWN),
    "classify eval": Command(evaluate, ("model", "data"), ("json", *DEVICES, *_LABELLED), own=_OWN),
    "rebase": Command(
        rebase,
        ("store", "model", "out"),
        ("config", "json", *DEVICES),
        own={
            "model": Flag(str, "The new base model: a Hugging Face name or a folder."),
            "out": Flag(str, "The new store. The same command resumes an interrupted run."),
        },
    ),
}
