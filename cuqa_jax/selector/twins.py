"""Differences that make two questions distinct however alike the rest is.

The verifier weighs evidence, and much agreement can outweigh one small word. These rules cannot be outweighed.
"""

from cuqa_jax.selector.lexicon import Word
from cuqa_jax.selector.wording import Wording
from cuqa_jax.selector.words import NEGATIONS


def _one_edit_apart(a: str, b: str) -> bool:
    """Whether one letter added, dropped, changed or swapped with the next turns `a` into `b`."""
    if abs(len(a) - len(b)) > 1 or a == b:
        return False
    start = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[start:], b[start:]
    return a[1:] in (b[1:], b) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _leftovers(own: Wording, other: Wording) -> list[int]:
    """Positions of the words that `other` does not spell, apart or joined."""
    joined = {position for run, _ in own.contracted_in(other) for position in run}
    joined.update(position for _, position in other.contracted_in(own))
    spelled = {word.text for word in other.words}
    return [at for at, word in enumerate(own.words) if word.text not in spelled and at not in joined]


def _is_name(wording: Wording, at: int) -> bool:
    word = wording.words[at]
    return wording.capitals[at] or word.name or (len(word.plain) == 1 and word.content)


def _following(wording: Wording, at: int) -> list[str]:
    return [word.text for word in wording.words[at + 1 : at + 2]]


def _names_differ(a: Wording, at: int, b: Wording, other_at: int) -> bool:
    left, right = a.words[at], b.words[other_at]
    if left.plain == right.plain:
        return not (left.text.isascii() or right.text.isascii())  # Accents may be left out, not changed.
    if not (_is_name(a, at) and _is_name(b, other_at) and _one_edit_apart(left.plain, right.plain)):
        return False
    if left.stem == right.stem:
        # "Zorbias capital" is a possessive, but "John Adam" in the very place of "John Adams" is a twin.
        return (left.name or right.name) and _following(a, at) == _following(b, other_at)
    return True


def _numbers(wording: Wording, leftovers: list[int], other: Wording) -> list[Word]:
    words = (wording.words[at] for at in leftovers)
    return [word for word in words if word.number and word.stem not in other.stems]


def _negations(wording: Wording) -> int:
    return sum(word.text in NEGATIONS for word in wording.words)


def are_twins(a: Wording, b: Wording) -> bool:
    """Whether the two differ in a negation, in a number, or by one letter of a name."""
    if _negations(a) != _negations(b):
        return True
    only_a, only_b = _leftovers(a, b), _leftovers(b, a)
    if _numbers(a, only_a, b) and _numbers(b, only_b, a):
        return True
    return any(_names_differ(a, at, b, other_at) for at in only_a for other_at in only_b)
