"""Differences that make two questions distinct however alike the rest is.

The verifier weighs evidence, and much agreement can outweigh one small word. It cannot outweigh these rules.
"""

import itertools
from collections.abc import Sequence

from cuqa_jax.selector.lexicon import CONTRAST, SYNONYM, Lexicon, Word
from cuqa_jax.selector.wording import Wording
from cuqa_jax.selector.words import ASKING_WORDS, FUNCTION_WORDS, LIGHT_WORDS, NEGATIONS, stem

_TELLING_SYMBOLS = frozenset("+#<>={}~^\\|*/-")
_LONGEST_REPLACED = 2
_NEGATING = ("un", "in", "im", "il", "ir", "dis", "non", "anti")
_OBJECT_WORDS = frozenset(["who", "whom", "what", "which"])
_MUTUAL_VERBS = ("marry", "wed", "date", "border", "neighbor", "meet", "play", "face")
_INTRANSITIVE_VERBS = ("die", "live", "start", "begin", "end", "happen", "occur", "operate")
_UNDIRECTED = frozenset(map(stem, _MUTUAL_VERBS + _INTRANSITIVE_VERBS))
_FUNCTION_STEMS = frozenset(map(stem, FUNCTION_WORDS))
_SYMMETRIC = frozenset(["and", "or", "versus", "v", "with", "against", "is", "was", "are", "were"])


def _shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _one_edit_apart(a: str, b: str) -> bool:
    """Whether one letter added, dropped, changed or swapped with the next turns `a` into `b`."""
    if abs(len(a) - len(b)) > 1 or a == b:
        return False
    start = _shared_start(a, b)
    a, b = a[start:], b[start:]
    return a[1:] in (b[1:], b) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _leftovers(a: Wording, b: Wording) -> list[list[int]]:
    """For each question, the positions of the words that the other does not spell, apart or joined."""
    runs = a.contracted_in(b), b.contracted_in(a)
    leftovers = []
    for own, other, long, short in ((a, b, *runs), (b, a, *runs[::-1])):
        joined = {at for run, _ in long for at in run}.union(at for _, at in short)
        spelled = {word.text for word in other.words}
        leftovers.append([at for at, w in enumerate(own.words) if w.text not in spelled and at not in joined])
    return leftovers


def _names_differ(a: Wording, at: int, b: Wording, other_at: int) -> bool:
    left, right = a.words[at], b.words[other_at]
    if left.plain == right.plain:
        return not (left.text.isascii() or right.text.isascii())  # Accents may be left out, not changed.
    if not (a.is_name(at) and b.is_name(other_at) and _one_edit_apart(left.plain, right.plain)):
        return False
    if left.stem == right.stem:
        # "Zorbias capital" is a possessive, but "John Adam" in the very place of "John Adams" is a twin.
        same_place = a.plain[at + 1 : at + 2] == b.plain[other_at + 1 : other_at + 2]
        marked = a.capitals[at] or b.capitals[other_at] or left.codes.row or right.codes.row
        return bool(marked) and (left.name or right.name) and same_place
    return True


def _foreign(word: Word) -> bool:
    """Whether the word is in another script or a symbol, so that the lexicon cannot tell what it adds."""
    return not word.plain.isascii() or word.plain in _TELLING_SYMBOLS


def _symbols_differ(only_a: list[Word], only_b: list[Word]) -> bool:
    on_both_sides = any(map(_foreign, only_a)) and any(map(_foreign, only_b))
    differing = [word for word in only_a + only_b if word.content]
    return on_both_sides or (bool(differing) and all(map(_foreign, differing)))


def _opposed(only_a: list[Word], only_b: list[Word], lexicon: Lexicon) -> bool:
    """Whether a word of one conflicts with a word of the other, and neither has a synonym there."""
    kin = {(a, b): lexicon.kin(a, b) for a in only_a if a.codes.kin for b in only_b if b.codes.kin}
    explained = {word for pair, bits in kin.items() if bits & SYNONYM for word in pair}
    return any(bits & CONTRAST and explained.isdisjoint(pair) for pair, bits in kin.items())


def _roles_swapped(a: Sequence[str], b: Sequence[str]) -> bool:
    """Whether `a` is "... X between Y ..." where `b` is "... Y between X ...", and the order matters."""
    if a == b or sorted(a) != sorted(b):
        return False
    start, end = _shared_start(a, b), len(a) - _shared_start(a[::-1], b[::-1])
    span, other = list(a[start:end]), list(b[start:end])
    for first, last in itertools.product(range(1, 6), repeat=2):
        x, between, y = span[:first], span[first:-last], span[-last:]
        if between and y + between + x == other and ASKING_WORDS.isdisjoint(x + y):
            listed = between == list(a[start - 1 : start])  # "in 2018 in Ohio"
            return not listed and _SYMMETRIC.isdisjoint(x + between + y)
    return False


def _asks_for_object(doer: Sequence[str], other: Sequence[str]) -> bool:
    """Whether stems read "who replaced X" against "who did X replace" or "who was replaced by X"."""
    at = 1 + _shared_start(doer[1:], other[1:])
    if not {doer[0], other[0]} <= _OBJECT_WORDS or len(doer) < at + 2 or len(other) < at + 3:
        return False
    verb, after = doer[at : at + 2]
    if verb in _UNDIRECTED or verb in _FUNCTION_STEMS:
        return False
    active = list(other[at : at + 2]) == ["do", after] and verb in other[at + 2 :]
    return active or list(other[at : at + 4]) == ["be", verb, "by", after]


def _asks_for_other_noun(a: Sequence[str], b: Sequence[str]) -> bool:
    """Whether stems read "which team has the X coach" against "which coach does the X team have"."""
    if min(len(a), len(b)) < 5 or not {a[0], b[0]} <= {"what", "which"} or {a[1], b[1]} & _FUNCTION_STEMS:
        return False
    return a[1] in b[4:] and b[1] in a[4:] and a[1] not in b[:4] and b[1] not in a[:4]


def _roles_differ(a: Sequence[str], b: Sequence[str]) -> bool:
    return (
        _roles_swapped(a, b) or _asks_for_object(a, b) or _asks_for_object(b, a) or _asks_for_other_noun(a, b)
    )


def _negated_by_prefix(only_a: list[Word], only_b: list[Word]) -> bool:
    def negates(long: list[Word], short: list[Word]) -> bool:
        spelled = {word.plain for word in long}
        return any(prefix + w.plain in spelled for w in short if len(w.plain) > 3 for prefix in _NEGATING)

    return negates(only_a, only_b) or negates(only_b, only_a)


def _digits_differ(a: Wording, b: Wording) -> bool:
    """Whether both hold as many numbers, but not the same ones or, as in a date, not in the same order."""
    digits_a, digits_b = ([text for text in wording.plain if text.isdigit()] for wording in (a, b))
    if len(digits_a) != len(digits_b) or digits_a == digits_b:
        return False
    adjacent = {(x, y) for x, y in itertools.pairwise(a.plain) if x != y and x.isdigit() and y.isdigit()}
    dated = any(len(x) <= 2 and len(y) <= 2 and (y, x) in adjacent for x, y in itertools.pairwise(b.plain))
    return dated or sorted(digits_a) != sorted(digits_b)


def _negations(wording: Wording) -> int:
    return sum(text in NEGATIONS for text in wording.plain)


def one_phrase_replaced(a: Wording, b: Wording, lexicon: Lexicon) -> bool:
    """Whether the two read the same but for a short phrase, with no listed synonym or root in its place."""
    start = _shared_start(a.plain, b.plain)
    end = _shared_start(a.plain[start:][::-1], b.plain[start:][::-1])
    phrases = [wording.words[start : len(wording.words) - end] for wording in (a, b)]
    if max(map(len, phrases)) > _LONGEST_REPLACED or a.contracted_in(b) or b.contracted_in(a):
        return False
    left, right = ([w for w in phrase if w.content and w.text not in LIGHT_WORDS] for phrase in phrases)
    pairs = list(itertools.product(left, right))
    return bool(pairs) and not any(
        x.codes.root == y.codes.root or lexicon.kin(x, y) & SYNONYM for x, y in pairs
    )


def _subject_replaced(a: Wording, b: Wording, lexicon: Lexicon) -> bool:
    """With no name to be the subject, a replaced phrase may be: "the board meeting", "the staff meeting"."""
    return not any(map(a.is_name, range(len(a.words)))) and one_phrase_replaced(a, b, lexicon)


def are_twins(a: Wording, b: Wording, lexicon: Lexicon) -> bool:
    """Whether any of the rules above keeps the two apart."""
    stems_a, stems_b = ([word.stem for word in wording.words] for wording in (a, b))
    if _negations(a) != _negations(b) or _digits_differ(a, b) or _roles_differ(stems_a, stems_b):
        return True
    at_a, at_b = _leftovers(a, b)
    only_a = [a.words[at] for at in at_a if stems_a[at] not in stems_b]
    only_b = [b.words[at] for at in at_b if stems_b[at] not in stems_a]
    return (
        (any(word.number for word in only_a) and any(word.number for word in only_b))
        or _symbols_differ(only_a, only_b)
        or _negated_by_prefix(only_a, only_b)
        or _subject_replaced(a, b, lexicon)
        or _opposed(only_a, only_b, lexicon)
        or any(_names_differ(a, at, b, other_at) for at in at_a for other_at in at_b)
    )
