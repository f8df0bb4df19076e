"""A question as a sequence of known words."""

from cuqa_jax.selector import words
from cuqa_jax.selector.lexicon import Lexicon


class Wording:
    """A question's words. `capitals` tells which of them the writer marked as names."""

    __slots__ = ("_initials", "_joined", "capitals", "plain", "words")

    def __init__(self, question: str, lexicon: Lexicon) -> None:
        texts, capitals = words.split(question)
        self.words = tuple(map(lexicon.word, texts or [question.strip() or "?"]))
        self.capitals = tuple(capitals or [False])
        self.plain = tuple([word.plain for word in self.words])
        self._joined = "".join(self.plain)
        self._initials = "".join([word.plain[0] for word in self.words if word.content])

    def is_name(self, at: int) -> bool:
        word = self.words[at]
        return self.capitals[at] or word.name or (len(word.plain) == 1 and word.content)

    def has_names_of(self, other: "Wording") -> bool:
        """Whether both name something, by a capital or a rare word, and neither has a further name."""
        marked = zip(self.words, self.capitals, strict=True)
        names = (word for word, capital in marked if word.content and (capital or not word.codes.row))
        return any(word.plain in other.plain for word in names) and self._proper() == other._proper()

    def _proper(self) -> set[str]:
        return {word.stem for word in self.words if word.name and not word.codes.kin}

    def _run_spelling(self, text: str) -> range | None:
        """Two or three words in a row that join to `text`."""
        for start, first in enumerate(self.plain):
            if text.startswith(first):
                for stop in (start + 2, start + 3):
                    if "".join(self.plain[start:stop]) == text:
                        return range(start, min(stop, len(self.plain)))
        return None

    def _run_with_initials(self, text: str) -> range:
        content = [at for at, word in enumerate(self.words) if word.content]
        start = self._initials.index(text)
        return range(content[start], content[start + len(text) - 1] + 1)

    def contracted_in(self, other: "Wording") -> list[tuple[range, int]]:
        """Runs of these words that `other` writes as one ("superbowl", "nba"), with that word's position."""
        found = []
        for position, text in enumerate(other.plain):
            if len(text) == 1 or text in self.plain or text.isdigit():  # "1 2" is not "12"
                continue
            if text in self._joined and (run := self._run_spelling(text)):
                found.append((run, position))
            elif text in self._initials and other.is_name(position):
                found.append((self._run_with_initials(text), position))
        return found
