"""Draws the labelled pairs of questions that the verifier is fitted on."""

import collections
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cuqa_jax.rows import canonical
from cuqa_jax.selector import lexicon, words
from cuqa_jax.selector.fitting import templates
from cuqa_jax.selector.fitting.edits import Editor
from cuqa_jax.selector.fitting.public import Material
from cuqa_jax.selector.fitting.templates import Relation
from cuqa_jax.selector.keys import KeySpace

_GENERIC_TEMPLATES = (
    ("~A of X", "Which A does X have?", "What A is X associated with?"),
    ("~A B of X", "~A B for X", "What A B does X [have/use]?"),
    ("^A of X", "Who [is/acts as] A [for/at] X?"),
    ("How many A does X have?", "~number of A [in/of] X", "How many A are [there/] in X?"),
    ("When did X A?", "[In/] what year did X A?", "On what date did X A?"),
    ("Where is the A of X?", "Where is X's A [located/]?", "Where can I find the A of X?"),
    ("How do I A the B in X?", "How to A X B?", "How can you A the X B?"),
    ("Why does X A B?", "For what reason does X A B?", "What makes X A B?"),
    ("Is X A?", "Is it true that X is A?"),
)


class Example(NamedTuple):
    """`same` is the probability that `asked` wants the answer to `stored`."""

    asked: str
    stored: str
    same: float


def _topic(relation: Relation) -> set[str]:
    """The stems that a good share of a relation's wordings use."""
    wordings = (
        {words.stem(word) for word in words.split(text)[0] if lexicon.shipped().word(word).content}
        for text in relation.templates
    )
    counts = collections.Counter(stem for stems in wordings for stem in stems)
    return {stem for stem, count in counts.items() if count >= len(relation.templates) / 8} - {"x", "nam"}


class Sampler:
    """A seeded stream of examples."""

    def __init__(self, material: Material, relations: list[Relation], seed: int) -> None:
        self._rng = random.Random(seed)
        self._material, self._written = material, relations
        self._edit = Editor(self._rng, material.names)
        self._subjects = templates.read_subjects()
        self._topics = {relation: _topic(relation) for relation in relations + material.relations}
        self._distinct = {relation: self._distinct_from(relation) for relation in self._topics}
        self._near_facts = self._nearest_facts()
        self._sources: dict[Callable[[], Example], float] = {
            self._reworded_fact: 12,
            self._machine_rewording: 1,
            self._neighbouring_fact: 5,
            self._reworded_template: 20,
            self._other_relation: 22,
            self._other_subject: 14,
            self._edited: 18,
            self._unseen_relation: 8,
        }

    def _distinct_from(self, relation: Relation) -> tuple[list[Relation], list[float]]:
        """Relations that ask something else, and weights that favour those easily taken for this one."""
        topic = self._topics[relation]
        if relation.kind == "zsre":  # These have no families: any shared topic may mean the same question.
            others = [other for other in self._material.relations if not topic & self._topics[other]]
        else:
            others = [o for o in self._written if o.kind == relation.kind and o.family != relation.family]
        opening = {template.split()[0] for template in relation.templates}
        weights = [
            1 + 6 * bool(topic & self._topics[other]) + (other.templates[0].split()[0] in opening)
            for other in others
        ]
        return others, weights

    def _nearest_facts(self) -> list[list[int]]:
        facts = self._material.facts
        keys = KeySpace.of_words().keys([wordings[0] for _, wordings in facts])
        nearest = np.argsort(-keys @ keys.T, axis=1)[:, :5].tolist()
        return [[other for other in row if facts[other][0] != facts[at][0]] for at, row in enumerate(nearest)]

    def _name(self, kind: str) -> str:
        written = kind in self._subjects and self._rng.random() < (0.85 if kind in ("team", "event") else 0.4)
        return self._rng.choice(self._subjects[kind] if written else self._material.names)

    def _values(self, kind: str) -> dict[str, str]:
        return {
            "X": self._name(kind),
            "OTHER": self._name(kind),
            "PLACE": self._name("place"),
            "EVENT": self._name("event"),
            "YEAR": str(self._rng.randint(1930, 2030)),
            "NUMBER": str(self._rng.randint(1, 15)),
        }

    def _relation(self) -> Relation:
        return self._rng.choice(self._written if self._rng.random() < 0.75 else self._material.relations)

    def _wording(self, relation: Relation) -> str:
        template = self._rng.choice(relation.templates)
        return template if relation.kind == "zsre" else templates.choose(template, self._rng)

    def _two_wordings(self, relation: Relation) -> tuple[str, str]:
        first = self._wording(relation)
        return first, first if self._rng.random() < 0.15 else self._wording(relation)

    def _reworded_fact(self) -> Example:
        asked, stored = self._rng.sample(self._rng.choice(self._material.facts)[1], 2)
        return Example(asked, stored, 1)

    def _machine_rewording(self) -> Example:
        stored, asked = self._rng.choice(self._material.rewordings)
        return Example(asked, stored, 0.95)

    def _neighbouring_fact(self) -> Example:
        facts = self._material.facts
        at = self._rng.randrange(len(facts))
        other = self._rng.choice(self._near_facts[at] or [at - 1])
        return Example(self._rng.choice(facts[at][1]), self._rng.choice(facts[other][1]), 0)

    def _reworded_template(self) -> Example:
        relation = self._relation()
        values = self._values(relation.kind)
        renamed = values | {"X": self._edit.same_name(values["X"])} if self._rng.random() < 0.15 else values
        pair = list(map(templates.fill, self._two_wordings(relation), (values, renamed)))
        self._rng.shuffle(pair)
        return Example(pair[0], pair[1], 1)

    def _other_relation(self) -> Example:
        relation = self._relation()
        (other,) = self._rng.choices(*self._distinct[relation])
        values, asked = self._values(relation.kind), self._wording(relation)
        shared = set(asked.split())
        tries = [self._wording(other) for _ in range(self._rng.choice([1, 1, 4]))]
        stored = max(
            tries, key=lambda text: len(shared & set(text.split())) / len(shared | set(text.split()))
        )
        return Example(templates.fill(asked, values), templates.fill(stored, values), 0)

    def _other_subject(self) -> Example:
        relation = self._relation()
        values, wordings = self._values(relation.kind), self._two_wordings(relation)
        slot = self._rng.choice(sorted(templates.slots(wordings[0]) & templates.slots(wordings[1])) or ["X"])
        if slot == "OTHER" and relation.family in ("lastbeat", "actor", "role", "voice", "joined", "left"):
            changed = values | {"X": values["OTHER"], "OTHER": values["X"]}
        elif slot in ("YEAR", "NUMBER") or self._rng.random() < 0.25:
            changed = values | {slot: self._values(relation.kind)[slot]}
        else:
            changed = values | {slot: self._edit.similar_name(values[slot])}
        pair = list(map(templates.fill, wordings, (values, changed)))
        self._rng.shuffle(pair)
        return Example(pair[0], pair[1], float(changed == values))

    def _edited(self) -> Example:
        """A true pair with one more change, whose label says how often such a change keeps the meaning."""
        if self._rng.random() < 0.15:
            asked = stored = self._rng.choice(self._material.questions)
        else:
            relation = self._relation()
            values, (asked, stored) = self._values(relation.kind), self._two_wordings(relation)
            stored = asked if self._rng.random() < 0.5 else stored
            asked, stored = templates.fill(asked, values), templates.fill(stored, values)
        edit = self._edit
        changes = (
            # change, weight, label if made to the asked question, label if made to the stored one
            (edit.synonym, 5, 0.95, 0.95),
            (edit.typo, 1, 0.95, 0.95),
            (edit.cut_short, 1.5, 0.7, 0.3),
            (edit.terser, 1.5, 0.8, 0.6),
            (edit.neighbour, 1.5, 0.6, 0.6),
            (edit.stranger, 2, 0.1, 0.1),
            (edit.contrast, 4, 0.0, 0.0),
            (edit.qualified, 3, 0.0, 0.05),
        )
        ((change, _, forward, backward),) = self._rng.choices(changes, [row[1] for row in changes])
        changed = change(asked)
        if changed == asked:
            return Example(asked, stored, 1)
        return (
            Example(changed, stored, forward)
            if self._rng.random() < 0.6
            else Example(stored, changed, backward)
        )

    def _unseen_relation(self) -> Example:
        """Frames around arbitrary words, so that the verifier does not lean on knowing the relation."""
        frames = self._rng.choice(_GENERIC_TEMPLATES)
        others = self._rng.choice(_GENERIC_TEMPLATES[3:6]) if frames in _GENERIC_TEMPLATES[3:6] else frames
        subject, first, second = self._name("company"), self._edit.ordinary_word(), self._edit.ordinary_word()
        changed = self._edit.ordinary_word() if self._rng.random() < 0.45 else first

        def word(choices: tuple[str, ...], noun: str) -> str:
            parts = templates.choose(self._rng.choice(choices), self._rng).replace("?", " ?").split()
            text = " ".join({"A": noun, "B": second}.get(part.rstrip("."), part) for part in parts)
            return templates.fill(text, {"X": subject})

        return Example(
            word(frames, first), word(others, changed), float(changed == first and frames == others)
        )

    def _roughened(self, text: str) -> str:
        if self._rng.random() < 0.1:
            text = self._edit.chatty(text)
        while self._rng.random() < 0.15:
            text = self._edit.careless(text) or text
        return text

    def draw(self) -> Example:
        while True:
            (source,) = self._rng.choices(list(self._sources), list(self._sources.values()))
            asked, stored, same = source()
            asked, stored = self._roughened(asked), self._roughened(stored)
            roll = self._rng.random()
            asked = asked.lower() if roll < 0.35 else asked
            stored = stored.lower() if 0.15 < roll < 0.42 else stored
            if canonical(asked) != canonical(stored):
                return Example(asked, stored, same)
