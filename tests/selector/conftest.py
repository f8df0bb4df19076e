import random

import numpy as np
import pytest

from cuqa_jax.config import SelectorSettings
from cuqa_jax.selector.keys import KeySpace
from cuqa_jax.selector.memory import Memory


class Stored:
    """A memory of some questions that makes its own keys."""

    def __init__(self, questions, facts=None, **settings):
        self.space = KeySpace.of_words()
        facts = np.arange(len(questions)) if facts is None else np.array(facts)
        keys = self.space.keys(questions)
        self.arguments = (self.space, questions, keys, facts, SelectorSettings(**settings))
        self.memory = Memory.build(*self.arguments)

    def match(self, *questions):
        return self.memory.match(questions, self.space.keys(questions))

    def opened(self, *questions):
        return [match.wording for match in self.match(*questions)]

    def superseded(self, question):
        (same,) = self.memory.same_facts([question], self.space.keys([question]))
        return {wording for wording, _ in same}


@pytest.fixture
def stored():
    return Stored


@pytest.fixture(scope="session")
def names():
    rng = random.Random(0)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    return list(dict.fromkeys("".join(rng.choices(syllables, k=5)).title() for _ in range(3000)))
