"""The commands: each hands its flags to `QA` and prints the result."""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterable
from typing import Any

from cuqa_jax import hosts
from cuqa_jax.cli import printing
from cuqa_jax.cli.options import MODEL, READING, Options
from cuqa_jax.errors import InputError
from cuqa_jax.qa import QA


@dataclasses.dataclass(frozen=True)
class Command:
    """`run` returns the exit status, or None for 0. Its docstring is the help."""

    run: Callable[[Options], int | None]
    required: tuple[str, ...]
    optional: tuple[str, ...]
    argument: str = ""


def _show(options: Options, results: Iterable[Any], as_text: Callable[[Any], Iterable[str]]) -> None:
    for result in () if hosts.number() else results:
        if options["json"]:
            print(json.dumps(dataclasses.asdict(result), ensure_ascii=False))
        else:
            print("\n".join(map(printing.plain, as_text(result))))


def _open_to_answer(options: Options) -> QA:
    qa = options.open()
    if options["store"]:
        qa.log()  # with --model too, a mistyped store must not quietly give the base model's answers
    return qa


def demo(options: Options) -> None:
    """Teach a model two small updates, and show its answers before and after."""
    from cuqa_jax import demo

    for line in demo.run(options["model"], options["store"]):
        print(printing.plain(line), flush=True)


def update(options: Options) -> None:
    """Teach a file of new or corrected facts. The first update creates the store."""
    result = options.open().update(
        options["facts"], options["name"], metrics=options["metrics"], **options.reading
    )
    _show(options, [result], printing.update)


def ask(options: Options) -> None:
    """Answer a question, or a file of them."""
    if bool(options.arguments) == bool(options["questions"]):
        raise InputError(
            'Give either a question, as in cuqa ask --store=DIR "Who runs Acme?", or --questions=FILE.'
        )
    if len(options.arguments) > 1:
        raise InputError("Put the question in quotes. For several questions, use --questions=FILE.")
    qa = _open_to_answer(options)
    questions = options.arguments or qa.read_questions(options["questions"], **options.reading)
    answers = qa.ask(questions, as_of=options["as_of"], answer=options["answer"], explain=options["explain"])
    _show(options, answers, functools.partial(printing.answer, explain=options["explain"]))


def evaluate(options: Options) -> None:
    """Score exact match on a facts file, its paraphrases and unrelated questions."""
    named = {name: options[name] for name in ("paraphrases", "unrelated", "predictions", "as_of", "answer")}
    _show(
        options,
        [_open_to_answer(options).evaluate(options["facts"], **named, **options.reading)],
        printing.evaluation,
    )


def log(options: Options) -> None:
    """Show every operation on a store."""
    _show(options, options.open().log(), printing.log_entry)


def rollback(options: Options) -> None:
    """Take the phases after a given one out of use."""
    _show(options, [options.open().rollback(options["to"])], printing.log_entry)


def drop(options: Options) -> None:
    """Take one phase out of use."""
    _show(options, [options.open().drop(options["phase"])], printing.log_entry)


def restore(options: Options) -> None:
    """Put a dropped or rolled-back phase in use again."""
    _show(options, [options.open().restore(options["phase"])], printing.log_entry)


def undo(options: Options) -> None:
    """Take back the latest operation."""
    _show(options, [options.open().undo()], printing.log_entry)


def retract(options: Options) -> None:
    """Take out single facts, named by question or id, without training."""
    _show(options, [options.open().retract(options["facts"], **options.reading)], printing.retraction)


def compact(options: Options) -> None:
    """Retrain the live facts as one phase, and erase all others for good."""
    _show(options, [options.open().compact(options["allow_loss"])], printing.log_entry)


def verify(options: Options) -> int:
    """Check a store's files, and that its facts are still answered."""
    result = options.open().verify()
    _show(options, [result], printing.verification)
    return 0 if result.ok else 1


def bench(options: Options) -> None:
    """Measure speed and accuracy on this machine, and print one JSON object for each benchmark."""
    from cuqa_jax.bench import suite

    for result in suite.run(options.arguments, options["data_dir"], options["model"]):
        print(json.dumps(result), flush=True)


_ANSWERING = ("store", "json", "as_of", "answer", *MODEL, *READING)

COMMANDS = {
    "demo": Command(demo, (), ("model", "store")),
    "update": Command(update, ("store", "facts"), ("name", "metrics", "json", *MODEL, *READING)),
    "ask": Command(ask, (), ("questions", "explain", *_ANSWERING), '["QUESTION"]'),
    "eval": Command(evaluate, ("facts",), ("paraphrases", "unrelated", "predictions", *_ANSWERING)),
    "log": Command(log, ("store",), ("json",)),
    "rollback": Command(rollback, ("store", "to"), ("json",)),
    "drop": Command(drop, ("store", "phase"), ("json",)),
    "restore": Command(restore, ("store", "phase"), ("json",)),
    "undo": Command(undo, ("store",), ("json",)),
    "retract": Command(retract, ("store", "facts"), ("json", *READING)),
    "compact": Command(compact, ("store",), ("allow_loss", "json", *MODEL)),
    "verify": Command(verify, ("store",), ("json", *MODEL)),
    "bench": Command(bench, (), ("data_dir", "model"), "[BENCHMARK...]"),
}
