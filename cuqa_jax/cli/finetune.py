"""`cuqa finetune` and `cuqa experiment`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cuqa_jax.cli import printing
from cuqa_jax.cli.command import Command, show
from cuqa_jax.cli.options import DEVICES, READING, Flag, Options

if TYPE_CHECKING:
    from cuqa_jax.finetuning import Finetuned


def _as_text(result: "Finetuned") -> Iterator[str]:
    yield (
        f"{result.out}: {printing.percent(result.exact_match)} exact match on "
        f"{printing.count(result.questions, 'question')}, epoch {result.epoch}, {result.seconds:.1f} s."
    )
    if result.dev:
        yield f"Development: {', '.join(map(printing.percent, result.dev))}"
    yield from printing.skipped(result.skipped, result.unit)
    yield from printing.conflicts(result.conflicts, result.unit)


def finetune(options: Options) -> None:
    """Train facts into a model's own weights. The result is a base model, which transformers loads too."""
    devices = options.devices()
    from cuqa_jax import finetuning

    config = options.config | ({"method": options["method"]} if options["method"] else {})
    result = finetuning.finetune(
        options["model"],
        options["facts"],
        options["out"],
        config=config,
        dev=options["dev"] or (),
        metrics=options["metrics"],
        **devices,
        **options.reading,
    )
    show(options, [result], _as_text)


def experiment(options: Options) -> None:
    """Run one of the CuQA paper's experiments, and print its table."""
    from cuqa_jax.experiments.running import run_experiment

    report = run_experiment(
        options["config"], options["data_dir"], options["out"], changes=options.overrides, **options.devices()
    )
    print("\n".join(map(printing.plain, report.read_text(encoding="utf-8").splitlines())))


COMMANDS = {
    "finetune": Command(
        finetune,
        ("model", "facts", "out"),
        ("method", "dev", "config", "metrics", "json", *DEVICES, *READING),
        own={
            "model": Flag(str, "The model to start from: a Hugging Face name or a folder."),
            "method": Flag(str, "plain (the default), recadam or soft_mask."),
            "dev": Flag(
                list, "A facts file to choose the best epoch by. With several, their harmonic mean decides."
            ),
            "config": Flag(str, "A TOML file of settings. --config.key=value changes one."),
        },
    ),
    "experiment": Command(
        experiment,
        ("config", "data_dir", "out"),
        ("dtype", "model_shards"),
        own={
            "config": Flag(str, "An experiment's TOML file. --config.key=value changes one setting."),
            "out": Flag(str, "A folder for results. Experiments in one folder share their runs, and resume."),
        },
    ),
}
