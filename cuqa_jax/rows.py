"""One row of a facts file, whatever format it came in."""

import dataclasses
import re
import unicodedata

MAX_QUESTION_TOKENS = 512
MAX_ANSWER_TOKENS = 128

_SPACE_BESIDE_SYMBOL = re.compile(r" (?=\W)|(?<=\W) ")
_TYPOGRAPHIC = str.maketrans("‘’“”", "''\"\"", "\u200b\ufeff\u00ad")


@dataclasses.dataclass(frozen=True)
class Row:
    """A question with its answer.

    Attributes:
        aliases: Other answers that count as right. They are scored, never taught.
        paraphrases: Other wordings that the user wants taught.
        id: Names the fact. Rows that share an id are wordings of one fact.
        rephrases: Held-out wordings from a benchmark. They are scored, never taught.
        unrelated: Held-out questions whose answers an update must leave alone.
        line: Where the row starts in its file, counted from 1.
    """

    question: str
    answer: str
    aliases: tuple[str, ...] = ()
    paraphrases: tuple[str, ...] = ()
    id: str | None = None
    source: str | None = None
    rephrases: tuple[str, ...] = ()
    unrelated: tuple[str, ...] = ()
    line: int = 0


@dataclasses.dataclass(frozen=True)
class Problem:
    """Why the row at `line` cannot be used."""

    line: int
    reason: str


def canonical(question: str) -> str:
    """The form in which questions are equal: no letter case, spacing or final punctuation."""
    text = " ".join(unicodedata.normalize("NFKC", question).casefold().translate(_TYPOGRAPHIC).split())
    return _SPACE_BESIDE_SYMBOL.sub("", text).rstrip("?!.,;:。؟") or text
