"""Splits a question into words, and reduces each to the forms in which it is compared."""

import functools
import operator
import re
import unicodedata

from cuqa_jax.selector import assets

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: a character is a word
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_WORD = re.compile(
    r"(?<=\w)'[sS]\b"
    r"|(?<![^\s(])-\d+(?:\.\d+)*(?!\w)"
    r"|\d+(?:\.\d+)+(?!\w)"
    rf"|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+"
    r"|(?<=\d )[-*/](?= \d)"
    r"""|[^\s!"'(),\-./:;?\[\]_`*¿¡«»„‚…–—‐‑·。、؟،]"""
)
_TYPOGRAPHIC = str.maketrans("‘’“”−", "''\"\"-", "\u200b\ufeff\u00ad\ufe0f")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_NUMBER_SIGN = re.compile(r"(?:\bno\.|(?<!\w)#) ?(?=\d)", re.IGNORECASE)
_VERSION_SIGN = re.compile(r"\bv(?=\d+\.\d)", re.IGNORECASE)
_UNDERSCORE = re.compile(r"(?<=\w)_(?=\w)")  # An identifier is one word.
_DIGIT = re.compile(r"\d")
_CONTRACTION = re.compile(
    r"\b(?:can|won)'t\b|n't\b|'(?:re|ve|ll)\b|(?<=\w)'s\b(?:(?<=who's)|(?<=what's|when's)|(?<=where's))",
    re.IGNORECASE,
)
_EXPANDED = {
    "can't": "can not",
    "won't": "will not",
    "n't": " not",
    "'re": " are",
    "'ve": " have",
    "'ll": " will",
    "'s": " is",
}
_UNDECOMPOSED = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ð": "d", "ı": "i", "ə": "e", "æ": "ae", "œ": "oe", "þ": "th"}
)
_ORDINAL = re.compile(r"(\d+)(?:st|nd|rd|th)")


def _table(name: str, separator: str | None) -> dict[str, list[str]]:
    entries = (line.split(":") for line in assets.read_lines(assets.FOLDER / name))
    return {head: [form.strip() for form in forms.split(separator)] for head, forms in entries}


def _spellings() -> dict[str, list[tuple[list[str], list[str]]]]:
    """For a first word, the phrases that start with it, longest first, and what each is read as."""
    pairs = [
        (form.split(), head.split()) for head, forms in _table("spellings.txt", ",").items() for form in forms
    ]
    by_first: dict[str, list[tuple[list[str], list[str]]]] = {}
    for form, head in sorted(pairs, key=lambda pair: -len(pair[0])):
        by_first.setdefault(form[0], []).append((form, head))
    return by_first


_SPELLINGS = _spellings()
RESPELLED = frozenset(word for forms in _SPELLINGS.values() for _, head in forms for word in head)
_STEMS = {form: head for head, forms in _table("stems.txt", None).items() for form in forms}
_CLASSES = _table("classes.txt", None)
FUNCTION_WORDS = frozenset(_CLASSES["function"])
ASKING_WORDS = frozenset(_CLASSES["asking"])
LIGHT_WORDS = frozenset(_CLASSES["light"])
NEGATIONS = frozenset(_CLASSES["negation"])


def split(question: str) -> tuple[list[str], list[bool]]:
    """The question's words in lower case, and for each whether a capital marks it as a name."""
    text = question
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.replace("™", "")).translate(_TYPOGRAPHIC)
    if "'" in text:
        text = _CONTRACTION.sub(lambda found: _EXPANDED.get(found[0].lower(), found[0]), text)
    if _DIGIT.search(text):
        text = _VERSION_SIGN.sub("version ", _NUMBER_SIGN.sub("number ", _THOUSANDS.sub("", text)))
    typed = _WORD.findall(_UNDERSCORE.sub("", text) if "_" in text else text)
    lowered = list(map(str.casefold, typed))
    capitals = list(map(operator.ne, typed, map(str.lower, typed)))
    if not any(map(str.islower, typed)):
        capitals = [False] * len(typed)  # Where every word has a capital, capitals say nothing.
    elif not typed[0][1:].isupper():
        capitals[0] = False
    return (lowered, capitals) if _SPELLINGS.keys().isdisjoint(lowered) else _respelled(lowered, capitals)


def _respelled(lowered: list[str], capitals: list[bool]) -> tuple[list[str], list[bool]]:
    words: list[str] = []
    marked: list[bool] = []
    position = 0
    while position < len(lowered):
        read, span = lowered[position : position + 1], 1
        for form, head in _SPELLINGS.get(lowered[position], ()):
            if lowered[position : position + len(form)] == form:
                read, span = head, len(form)
                break
        words += read
        marked += [capitals[position]] * len(read)
        position += span
    return words, marked


def unaccented(word: str) -> str:
    """The word as typed on an English keyboard, if it can be. Other scripts are left alone."""
    if word.isascii():
        return word
    letters = unicodedata.normalize("NFD", word.translate(_UNDECOMPOSED))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return plain if plain and plain.isascii() else word


def name_stem(name: str) -> str:
    """What a name shares with its plural, possessive and adjective. "Browne" is not a form of "Brown"."""
    if name in _STEMS:
        return _STEMS[name]
    name = _without_plural(name)
    return name[:-1] if len(name) > 5 and name.endswith("an") else name


def _without_plural(word: str) -> str:
    return word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] not in "su" else word


@functools.lru_cache(maxsize=1 << 14)
def stem(word: str) -> str:
    """What the inflections of an ordinary English word share. Numbers become digits."""
    if ordinal := _ORDINAL.fullmatch(word):
        return ordinal[1]
    word = _STEMS.get(word) or _STEMS.get(word := _without_plural(word)) or word
    for suffix in ("ing", "ed"):
        if word.endswith(suffix) and len(word) >= len(suffix) + 3:
            word = word[: -len(suffix)]
            break
    if len(word) <= 3 or not word.isalpha():
        return word
    word = word.removesuffix("e")
    if word[-1] == word[-2]:
        return word[:-1]
    return word[:-1] + "i" if word[-1] == "y" else word
