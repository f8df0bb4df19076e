"""What a command is, and how it prints its results."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from cuqa_jax import hosts
from cuqa_jax.cli.options import Flag, Options
from cuqa_jax.cli.printing import plain


@dataclasses.dataclass(frozen=True)
class Command:
    """`run` returns the exit status, or None for 0. Its docstring is the help.

    Attributes:
        own: Flags that only this command has, or that mean something else here.
    """

    run: Callable[[Options], int | None]
    required: tuple[str, ...]
    optional: tuple[str, ...]
    argument: str = ""
    own: Mapping[str, Flag] = dataclasses.field(default_factory=dict)


def show(options: Options, results: Iterable[Any], as_text: Callable[[Any], Iterable[str]]) -> None:
    """Prints each result, a dataclass, as JSON or as lines of text."""
    for result in () if hosts.number() else results:
        if options["json"]:
            print(json.dumps(dataclasses.asdict(result), ensure_ascii=False))
        else:
            print("\n".join(map(plain, as_text(result))))
