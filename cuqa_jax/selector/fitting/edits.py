"""Random changes to a question or a name: some keep its meaning, and some make a near-twin."""

import collections
import random
import re
import string
from pathlib import Path

import numpy as np

from cuqa_jax.selector import assets, lexicon, words

_PHRASE_START = re.compile(r" (?=(?:in|on|at|for|as|by|with|during|under) )")
_WORD = re.compile(r"[A-Za-z]{3,}")


class Editor:
    """Makes the changes. A method that finds nothing to change returns its argument."""

    def __init__(self, rng: random.Random, names: list[str]) -> None:
        self._rng, self._lexicon = rng, lexicon.shipped()
        entries = (line.split(": ", 1) for line in assets.read_lines(Path(__file__).with_name("changes.txt")))
        self._phrases = {use: phrases.split("; ") for use, phrases in entries}
        self._name_words = [word for name in names for word in name.split() if word.istitle()]
        known = [self._lexicon.word(spelling) for spelling in self._lexicon.spellings[1:]]
        self._ordinary = [w for w in known if w.content and not (w.name or w.number) and len(w.text) > 3]
        spelled = {word.text for word in self._ordinary}
        self._verbs = sorted(text for text in spelled if {text + "ed", text + "d"} & spelled)
        self._vectors = self._lexicon.vectors[[word.codes.row for word in self._ordinary]]
        self._neighbours: dict[str, list[str]] = {}
        self._synonyms: dict[str, list[str]] = collections.defaultdict(list)
        self._contrasts: dict[str, list[str]] = collections.defaultdict(list)
        synonyms, contrasts = lexicon.read_kinship()
        for group in synonyms:
            for word in group:
                self._synonyms[words.stem(word)] += [other for other in group if other != word]
        for choices in contrasts:
            for choice in choices:
                for word in choice:
                    self._contrasts[words.stem(word)] += [w for c in choices if c != choice for w in c]

    def _any(self, use: str) -> str:
        return self._rng.choice(self._phrases[use])

    def ordinary_word(self) -> str:
        return self._rng.choice(self._ordinary).text

    def verb(self) -> str:
        return self._rng.choice(self._verbs)

    def neighbours(self, text: str) -> list[str]:
        """Words of another root with the nearest vectors: synonyms, but opposites and siblings too."""
        if text not in self._neighbours:
            word = self._lexicon.word(text)
            nearest = np.argsort(-self._vectors @ self._lexicon.vectors[word.codes.row])[:8]
            others = [self._ordinary[at] for at in nearest if word.codes.row]
            self._neighbours[text] = [other.text for other in others if other.codes.root != word.codes.root]
        return self._neighbours[text]

    def _replace_word(self, text: str, choices: dict[str, list[str]]) -> str:
        found = [word for word in _WORD.finditer(text) if choices.get(word[0])]
        if not found:
            return text
        word = self._rng.choice(found)
        return text[: word.start()] + self._rng.choice(choices[word[0]]) + text[word.end() :]

    def plain_words(self, text: str) -> list[str]:
        lower = (word for word in _WORD.findall(text) if word.islower() and word not in words.LIGHT_WORDS)
        return [word for word in lower if self._lexicon.word(word).content]

    def synonym(self, text: str) -> str:
        return self._replace_word(text, {w: self._synonyms[words.stem(w)] for w in self.plain_words(text)})

    def contrast(self, text: str) -> str:
        return self._replace_word(text, {w: self._contrasts[words.stem(w)] for w in self.plain_words(text)})

    def neighbour(self, text: str) -> str:
        return self._replace_word(text, {word: self.neighbours(word) for word in self.plain_words(text)})

    def stranger(self, text: str) -> str:
        return self._replace_word(text, {word: [self.ordinary_word()] for word in self.plain_words(text)})

    def disguised(self, a: str, b: str) -> tuple[str, str]:
        """Replaces a word of both questions by the same arbitrary one, which keeps how they relate."""
        shared = sorted(set(self.plain_words(a)) & set(self.plain_words(b)) - {"many", "much"})
        choices = {self._rng.choice(shared): [self.ordinary_word()]} if shared else {}
        return self._replace_word(a, choices), self._replace_word(b, choices)

    def elaborated(self, a: str, b: str) -> tuple[str, str]:
        """Adds the same phrase to both questions, each time at any phrase boundary."""
        added = [self.ordinary_word() for _ in range(self._rng.randint(1, 3))]
        added = [word.title() for word in added] if self._rng.random() < 0.3 else added
        phrase = " ".join([self._any("linking"), *added])

        def with_phrase(text: str) -> str:
            phrases = _PHRASE_START.split(text.rstrip("?."))
            phrases.insert(self._rng.choice([len(phrases), self._rng.randint(1, len(phrases))]), phrase)
            return " ".join(phrases)

        return with_phrase(a), with_phrase(b)

    def reordered(self, text: str) -> str:
        """Moves a phrase together with its preposition."""
        phrases = _PHRASE_START.split(text.rstrip("?."))
        if len(phrases) < 2:
            return text
        moved = phrases.pop(self._rng.randrange(1, len(phrases)))
        phrases.insert(self._rng.randint(0, len(phrases)), moved)
        return " ".join(phrases)

    def reworded_opening(self, text: str) -> str:
        """Asks for another kind of answer: a time for a person, a reason for a yes or no."""
        first, _, rest = text.partition(" ")
        other = self._any("asking")
        if first in ("Is", "Does", "Can", "Are") and other != "Who":
            return f"{other} {first.lower()} {rest}"
        direct = rest.split()[:1] in (["is"], ["was"], ["did"], ["does"], ["do"], ["will"])
        if direct and (
            first in ("Who", "When", "Where", "Why") or (first == "What" and other in ("When", "Why"))
        ):
            return (
                text
                if first == "What" and re.search("date|year|time|day|reason|cause", text)
                else f"{other} {rest}"
            )
        return text

    def abbreviated(self, text: str) -> str:
        long = [word for word in self.plain_words(text) if len(word) > 6]
        return self._replace_word(
            text, {word: [word[: self._rng.randint(3, len(word) - 2)]] for word in long}
        )

    def wordier(self, text: str) -> str:
        """Adds an arbitrary word, which may or may not narrow the question."""
        return self._replace_word(text, {w: [f"{w} {self.ordinary_word()}"] for w in self.plain_words(text)})

    def typo(self, text: str) -> str:
        long = [word for word in self.plain_words(text) if len(word) > 4]
        slips = {word: self.misspell(word) for word in long}
        return self._replace_word(
            text, {w: [s] for w, s in slips.items() if not self._lexicon.word(s).codes.row}
        )

    def misspell(self, word: str) -> str:
        at, letter = self._rng.randrange(1, max(2, len(word))), self._rng.choice(string.ascii_lowercase)
        head, tail = word[:at], word[at:]
        return head + self._rng.choice([tail[1:], letter + tail, letter + tail[1:], tail[1::-1] + tail[2:]])

    def chatty(self, text: str) -> str:
        """Adds words that ask nothing."""
        roll = self._rng.random()
        if roll < 0.4:
            return f"{self._any('opening')} {text[0].lower()}{text[1:]}"
        if roll < 0.7:
            return f"{text.rstrip('?.')} {self._any('closing')}?"
        return re.sub(
            r"\b(the|What|Which|which) (?!is|was|do|did)(?=[a-z])",
            rf"\1 {self._any('filler')} ",
            text,
            count=1,
        )

    def careless(self, text: str) -> str:
        """Drops, adds, changes or moves small words, as hurried typing and translation do."""
        parts = text.split()
        small = [at for at, part in enumerate(parts) if part in self._phrases["small"]]
        roll, at = self._rng.random(), self._rng.choice(small or [0])
        if roll < 0.15:
            return " ".join(part for part in parts if part not in self._phrases["small"])
        if roll < 0.25:
            return text.replace("'s ", self._rng.choice(["s ", " "]))
        if roll < 0.4 or not small:
            parts.insert(self._rng.randint(1, len(parts)), self._any("small"))
        elif roll < 0.6:
            parts[at] = self._any("small")
        elif roll < 0.7:
            parts.insert(self._rng.randint(1, len(parts)), parts.pop(at))
        else:
            del parts[at]
        return " ".join(parts)

    def cut_short(self, text: str) -> str:
        """Drops the last word of a long question."""
        parts = text.split()
        return " ".join(parts[:-1]) if len(parts) > 6 and not any(map(str.isdigit, parts[-1])) else text

    def terser(self, text: str) -> str:
        """Drops one ordinary word, if enough remain and no alternative to it is known."""
        plain = self.plain_words(text)
        spare = {word: [""] for word in plain if len(plain) > 2 and not self._contrasts[words.stem(word)]}
        return self._replace_word(text, spare)

    def qualified(self, text: str) -> str:
        """Narrows the question, or moves it to another time."""
        if self._rng.random() < 0.5:
            return re.sub(r"(the|'s) (?!name)(?=[a-z])", rf"\1 {self._any('qualifier')} ", text, count=1)
        year, name = self._rng.randint(1850, 2030), self._rng.choice(self._name_words)
        endings = (f"in {year}", f"in {year}", f"as of {year}", f"before {year}", f"in {name}", f"for {name}")
        return f"{text.rstrip('?.')} {self._rng.choice(endings)}?"

    def scoped(self, text: str) -> str:
        """Limits the question to one case: "in a season", "for children"."""
        arbitrary = f"{self._rng.choice(['per', 'in a', 'for', 'by'])} {self.ordinary_word()}"
        return f"{text.rstrip('?.')} {self._any('scope') if self._rng.random() < 0.6 else arbitrary}?"

    def linked_name(self, name: str, question: str) -> str:
        """Something one step away from the name, perhaps by a relation that `question` already uses."""
        link = self._rng.choice([self._any("link"), self.ordinary_word(), *self.plain_words(question)[:1]])
        return f"the {link} of {name}" if self._rng.random() < 0.6 else f"{name}'s {link}"

    def same_name(self, name: str) -> str:
        """Another way to write the same name."""
        parts = name.split()
        forms = [
            f'"{name}"',
            f"{self._any('description')} {name}",
            f"{name} {self._any('suffix')}",
        ]
        forms += [re.sub(r" \(.*\)", "", name)]
        if name.endswith("a"):
            forms.append(name + "n")
        if parts[0].lower() == "the":
            forms.append(" ".join(parts[1:]))
        elif len(parts) == 2 and name.istitle():
            forms.append(parts[0] + parts[1].lower())
        elif len(parts) > 2 and name.istitle():
            forms.append("".join(part[0] for part in parts))
        return self._rng.choice(forms) or name

    def similar_name(self, name: str) -> str:
        """The name of something else that shares most of its words or letters."""
        parts = name.split()
        telling = [at for at, part in enumerate(parts) if part.lower() not in words.FUNCTION_WORDS]
        at, roll = self._rng.choice(telling or [0]), self._rng.random()
        lower = parts[at].islower()
        if roll < 0.4:
            parts[at] = self._rng.choice(self._name_words)
        elif roll < 0.5:
            parts[at] = self._rng.choice(self.neighbours(parts[at].lower()) or [self.ordinary_word()]).title()
        elif roll < 0.65:
            parts[at] = self.misspell(self.misspell(parts[at]))
        elif roll < 0.75:
            parts[at] = parts[at][: len(parts[at]) // 2 + 1] + self._rng.choice(self._name_words)[-4:].lower()
        elif roll < 0.85:
            parts.append(self._any("name ending"))
        elif roll < 0.92:
            parts.insert(parts[0].lower() == "the", self._any("name beginning"))
        else:
            parts.insert(self._rng.choice([0, len(parts)]), self._rng.choice(self._name_words))
        parts[at] = parts[at].lower() if lower else parts[at]
        return " ".join(parts)
