"""Reads the model-written question templates, and fills them in."""

import dataclasses
import random
import re
from pathlib import Path

from cuqa_jax.selector import assets

_FOLDER = Path(__file__).parent
FRAME = "frame"
"""The kind of the templates whose relation is a slot too."""

_CHOICE = re.compile(r"\[([^\]]*)\]")
_SLOT = re.compile(r"\b(X|OTHER|YEAR|NUMBER|PLACE|EVENT|NOUN|THING|ADJECTIVE|VERB)(ed|s|ing|er)?\b")
_OWNED = re.compile(r"(.+) of X")
_FRAMES = (
    "{wh} is the {phrase}?",
    "{wh} is the {phrase}?",
    "{wh} was the {phrase}?",
    "{wh}'s the {phrase}?",
    "Which is the {phrase}?",
    "The {phrase} is {object}?",
    "The {phrase} is",
    "Name the {phrase}.",
    "{phrase}",
)
_PERSON_FRAMES = (
    "What is the name of the {phrase}?",
    "Who serves as the {phrase}?",
    "Which person is the {phrase}?",
)
_OWNED_FRAMES = (
    "{wh} is X's {noun}?",
    "{wh} was X's {noun}?",
    "X's {noun} is {object}?",
    "X {noun}",
    "X's {noun}?",
)


@dataclasses.dataclass(frozen=True)
class Relation:
    """Wordings of one question about a subject. Relations of one `family` may overlap in meaning."""

    kind: str
    family: str
    templates: tuple[str, ...]


def read_relations() -> list[Relation]:
    relations, kind = [], ""
    for line in assets.read_lines(_FOLDER / "relations.txt"):
        if line.startswith("@"):
            kind = line[1:].strip()
        else:
            family, templates = line.split(": ", 1)
            relations.append(Relation(kind, family, tuple(templates.split(" | "))))
    return relations


def read_subjects() -> dict[str, list[str]]:
    entries = (line.split(": ") for line in assets.read_lines(_FOLDER / "subjects.txt"))
    return {kind: names.split(", ") for kind, names in entries}


def choose(template: str, rng: random.Random) -> str:
    """One wording of a template, with its slots still open."""
    text = " ".join(_CHOICE.sub(lambda found: rng.choice(found[1].split("/")), template).split())
    text = text.replace(" ?", "?")
    if text[0] in "~^":
        person, phrase = text[0] == "^", text[1:]
        owned = _OWNED.fullmatch(phrase)
        frames = _FRAMES + _PERSON_FRAMES * person + _OWNED_FRAMES * (owned is not None)
        text = rng.choice(frames).format(
            wh="Who" if person else "What",
            object="who" if person else "what",
            phrase=phrase,
            noun=owned and owned[1],
        )
    return text[0].upper() + text[1:]


def slots(wording: str) -> set[str]:
    return {slot for slot, _ in _SLOT.findall(wording)}


def fill(wording: str, values: dict[str, str]) -> str:
    def inflected(found: re.Match[str]) -> str:
        value, ending = values[found[1]], found[2] or ""
        return (value.removesuffix("e") if ending[:1] in ("e", "i") else value) + ending

    return _SLOT.sub(inflected, wording)
