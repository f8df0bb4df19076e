"""A question as a sequence of known words."""

import functools

from cuqa_jax.selector import words
from cuqa_jax.selector.lexicon import Lexicon


class Wording:
    """A question's words. `capitals` tells which of them the writer marked as names."""

    def __init__(self, question: str, lexicon: Lexicon) -> None:
        texts, self.capitals = words.split(question)
        self.words = [lexicon.word(text) for text in texts or [question.strip() or "?"]]
        self.capitals = self.capitals or [False]

    @functools.cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(word.stem for word in self.words)

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {word.plain: position for position, word in enumerate(self.words)}

    @functools.cached_property
    def contractions(self) -> dict[str, range]:
        """Single words that could stand for several of these: "superbowl", "nba", "b52"."""
        plain = [word.plain for word in self.words]
        found = {plain[at] + plain[at + 1]: range(at, at + 2) for at in range(len(plain) - 1)}
        content = [at for at, word in enumerate(self.words) if word.content or len(word.plain) == 1]
        initials = "".join([plain[at][0] for at in content])
        for size in (2, 3, 4):
            for start in range(len(content) - size + 1):
                found[initials[start : start + size]] = range(content[start], content[start + size - 1] + 1)
        return found

    def contracted_in(self, other: "Wording") -> list[tuple[range, int]]:
        """Runs of these words that `other` writes as one word, each with that word's position."""
        found = []
        for text in self.contractions.keys() & other.positions.keys():
            run, position = self.contractions[text], other.positions[text]
            word = other.words[position]
            if text in self.positions or text.isdigit():  # "1 2" is not "12"
                continue
            joined = text.startswith(self.words[run.start].plain)
            if joined or word.name or other.capitals[position]:
                found.append((run, position))
        return found
