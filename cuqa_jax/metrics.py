"""Exact match and F/U, as the CuQA paper scores them."""

import re
import string
from collections.abc import Iterable

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


def normalize(text: str) -> str:
    """Lower case, without ASCII punctuation, articles or extra spaces.

    A text that is nothing else, such as "A" or "+", is kept, so that it does not equal an empty answer.
    """
    lowered = text.lower()
    return " ".join(_ARTICLES.sub(" ", lowered.translate(_PUNCTUATION)).split() or lowered.split())


def exact_match(prediction: str, answers: Iterable[str]) -> bool:
    return normalize(prediction) in {normalize(answer) for answer in answers if answer.strip()}


def forgets_per_update(source: tuple[int, int], target: tuple[int, int]) -> float | None:
    """F/U, from the rows right (before, after): source rows lost for each target row gained, if any was."""
    gained = target[1] - target[0]
    return (source[0] - source[1]) / gained if gained > 0 else None
