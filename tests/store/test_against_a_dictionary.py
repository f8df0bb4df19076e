"""Random sequences of operations give the answers of a plain model of the store."""

import copy
import random

import pytest

from cuqa_jax import QA
from tests.samples import COLOURS, PLACES, capitals, said


class Dictionary:
    def __init__(self):
        self.phases, self.last_phase, self.undoable = {}, 0, []

    def live(self):
        return {
            place: (answer, phase) for phase, facts in self.phases.items() for place, answer in facts.items()
        }

    def remember(self):
        self.undoable.append(copy.deepcopy(self.phases))

    def add(self, facts):
        self.last_phase += 1
        self.phases[self.last_phase] = facts


def update(qa, model, draw, places=PLACES):
    facts = {
        place: draw.choice(COLOURS) for place in draw.sample(places, min(len(places), draw.randint(1, 3)))
    }
    superseded = qa.update(capitals(**facts)).superseded
    assert len(superseded) == len(facts.keys() & model.live().keys())
    model.remember()
    model.add(facts)


def correct(qa, model, draw):
    update(qa, model, draw, list(model.live()))


def retract(qa, model, draw):
    place, (answer, _) = draw.choice(list(model.live().items()))
    qa.retract([{"question": f"What is the capital of {place}?"}])
    model.remember()
    for facts in model.phases.values():
        if facts.get(place) == answer:
            del facts[place]


def drop(qa, model, draw):
    phase = draw.choice(list(model.phases))
    qa.drop(phase)
    model.remember()
    del model.phases[phase]


def rollback(qa, model, draw):
    last = draw.choice([0, *model.phases])
    qa.rollback(last)
    model.remember()
    model.phases = {phase: facts for phase, facts in model.phases.items() if phase <= last}


def undo(qa, model, draw):
    qa.undo()
    model.phases = model.undoable.pop()


def compact(qa, model, draw):
    qa.compact()
    facts = {place: answer for place, (answer, _) in model.live().items()}
    model.phases, model.undoable = {}, []
    if facts:
        model.add(facts)


@pytest.mark.parametrize("seed", range(8))
def test_random_histories(qa, store, seed):
    draw, model = random.Random(seed), Dictionary()
    update(qa, model, draw)
    for _ in range(30):
        choices = [update, update, compact]
        choices += [correct, correct, retract, retract, drop, rollback] * bool(model.live())
        choices += [undo] * bool(model.undoable)
        draw.choice(choices)(qa, model, draw)
        if draw.random() < 0.3:
            qa = QA(store)
        assert said(qa, *PLACES) == [model.live().get(place) for place in PLACES]
    assert qa.verify().ok
