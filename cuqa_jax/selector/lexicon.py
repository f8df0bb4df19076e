"""What the selector knows about a word before it has seen any fact."""

import functools
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from cuqa_jax.selector import assets, words

FILE = assets.FOLDER / "lexicon.npz"
SYNONYM, CONTRAST = 1, 2
TRAITS = (
    "rarity",
    "proper",
    "unknown",
    "function",
    "asking",
    "negation",
    "light",
    "digits",
    "year",
    "numeral",
    "letter",
    "length",
)


class Codes(NamedTuple):
    """Integers that let arrays of words be compared."""

    spelling: int
    stem: int
    root: int
    head: int
    row: int
    kin: int
    letters_low: int
    letters_high: int


class Word(NamedTuple):
    """A word in the forms in which it is compared.

    Attributes:
        plain: Without accents.
        name: Whether it is a name even in lower case: a proper noun, or not in the lexicon.
        content: Whether it says more than grammar.
        number: Whether it holds a digit or spells a number.
        asked: How usual it is in the wording, as against the subject, of questions: 0 to 1.
        traits: The verifier's view of it, in the order of `TRAITS`.
    """

    text: str
    plain: str
    stem: str
    name: bool
    content: bool
    number: bool
    asked: float
    codes: Codes
    traits: tuple[float, ...]


def _hash(text: str) -> int:
    """Positive, so that zero can pad."""
    return xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass")) >> 1 or 1


def _letter_pairs(text: str) -> tuple[int, int]:
    """The set of adjacent letter pairs, hashed into two 63-bit masks."""
    bits = 0
    for left, right in itertools.pairwise([32, *map(ord, text), 32]):
        bits |= 1 << (left * 37 + right * 11 + left * right) % 126
    return bits & (1 << 63) - 1, bits >> 63


def read_kinship() -> tuple[list[list[str]], list[list[list[str]]]]:
    """Groups of synonyms, and groups of conflicting alternatives."""
    lines = [line.split() for line in assets.read_lines(assets.FOLDER / "kinship.txt")]
    synonyms = [group for sign, *group in lines if sign == "="]
    contrasts = [[choice.split("/") for choice in group] for sign, *group in lines if sign == "!"]
    return synonyms, contrasts


def _kinship() -> tuple[dict[str, int], np.ndarray]:
    """A number from 1 for each listed stem, and the `SYNONYM` and `CONTRAST` bits for each pair of them."""
    synonyms, contrasts = read_kinship()
    numbers: dict[str, int] = {}

    def number(group: list[str]) -> list[int]:
        return [numbers.setdefault(words.stem(word), len(numbers) + 1) for word in group]

    links = [(SYNONYM, a, b) for group in synonyms for a, b in itertools.permutations(number(group), 2)]
    for group in contrasts:
        for left, right in itertools.permutations(map(number, group), 2):
            links += [(CONTRAST, a, b) for a in left for b in right if a != b]
    bit, first, second = np.array(links).T
    table = np.zeros((len(numbers) + 1,) * 2, np.uint8)
    np.bitwise_or.at(table, (first, second), bit.astype(np.uint8))
    return numbers, table


class Lexicon:
    """English words with their rarity, vectors and kin. Row 0 stands for every other word."""

    def __init__(self, path: Path = FILE) -> None:
        with np.load(path) as file:
            self.spellings: list[str] = file["words"].tobytes().decode().split("\n")
            vectors = file["vectors"].astype(np.float32)
            self._rarity, self._proper, self._asked = file["rarity"], file["proper"], file["asked"]
        self.vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
        self._rows = {spelling: row for row, spelling in enumerate(self.spellings)}
        self._kin, self.kinship = _kinship()
        self.word = functools.lru_cache(maxsize=1 << 16)(self._word)

    def kin(self, a: Word, b: Word) -> int:
        """The `SYNONYM` and `CONTRAST` bits of two words."""
        return int(self.kinship[a.codes.kin, b.codes.kin])

    def _row(self, word: str) -> int:
        """The row of the word or, failing that, of the word that it inflects."""
        if word in self._rows:
            return self._rows[word]
        for suffix, ending in (("s", ""), ("ies", "y"), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e")):
            inflected = word.endswith(suffix) and len(word) > len(suffix) + 3
            if inflected and (row := self._rows.get(word.removesuffix(suffix) + ending)):
                return row
        return 0

    def _word(self, text: str) -> Word:
        plain = words.unaccented(text)
        row = self._row(plain)
        digits = any(map(str.isdigit, plain))
        proper = float(self._proper[row])
        name = not digits and (row == 0 or proper > 0.8)
        stem = words.stem(plain)
        kin = self._kin.get(stem, 0)
        if name and not kin:
            stem = words.name_stem(plain)
        function, asking = text in words.FUNCTION_WORDS, text in words.ASKING_WORDS
        traits = (
            float(self._rarity[row]),
            proper,
            row == 0,
            function,
            asking,
            text in words.NEGATIONS,
            text in words.LIGHT_WORDS,
            digits,
            len(plain) == 4 and plain.isdigit() and plain[0] in "12",
            stem.isdigit() and not digits,
            len(plain) == 1,
            min(len(plain), 12) / 12,
        )
        root = stem if digits else stem[:5]
        hashes = _hash(plain), _hash(stem), _hash(root), _hash(root if digits else root[:3])
        codes = Codes(*hashes, row, kin, *_letter_pairs(plain))
        content, number = not (function or asking), digits or stem.isdigit()
        return Word(text, plain, stem, name, content, number, float(self._asked[row]), codes, traits)


@functools.cache
def shipped() -> Lexicon:
    return Lexicon()
