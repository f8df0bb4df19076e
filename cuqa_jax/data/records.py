"""Named fields: what every file format is parsed into, before a field has a meaning."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from cuqa_jax.rows import Problem, Row

Fields = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """A value that spoils its row, but only if its column is used."""

    reason: str


@dataclasses.dataclass
class Records:
    """The parsed rows of one source, keyed by their position in it.

    Attributes:
        names: The header, in formats that have one.
        unit: What a position counts: "line", or "row" where rows have no lines of their own.
        all_text: Whether the format has no lists, so that a cell may spell one out.
    """

    fields: dict[int, Fields] = dataclasses.field(default_factory=dict)
    problems: list[Problem] = dataclasses.field(default_factory=list)
    names: list[str] = dataclasses.field(default_factory=list)
    unit: str = "line"
    all_text: bool = False


@functools.lru_cache(maxsize=4096)
def column_key(name: object) -> str:
    """The form in which column names are equal: `Target New:` is `target_new`."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().replace("\ufeff", "")
    return re.sub(r"[\s-]+", "_", text.strip().rstrip(":").rstrip())


def to_fields(pairs: Iterable[tuple[object, Any]]) -> Fields:
    fields: Fields = {}
    for name, value in pairs:
        key = column_key(name)
        fields[key] = Unreadable("is given twice") if key in fields else value
    return fields


def from_items(items: Iterable[tuple[int, Any]], unit: str) -> Records:
    """Takes numbered mappings, `Row`s, (question, answer) pairs or bare questions."""
    records = Records(unit=unit)
    for position, item in items:
        if isinstance(item, Mapping):
            records.fields[position] = to_fields(item.items())
        elif isinstance(item, Row):
            records.fields[position] = vars(item)
        elif isinstance(item, str):
            records.fields[position] = {"question": item}
        elif isinstance(item, list | tuple) and len(item) == 2 and not isinstance(item[0], Mapping):
            records.fields[position] = {"question": item[0], "answer": item[1]}
        elif item is not None:
            records.problems.append(Problem(position, "is neither an object nor a (question, answer) pair"))
    return records
