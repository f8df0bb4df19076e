"""Drafts and remembered answers must change no answer. conftest.py checks every remembered one."""

import logging

import jax
import numpy as np
import pytest

from cuqa_jax import QA
from cuqa_jax.cli.main import main
from cuqa_jax.model import forcing
from tests.samples import PLACES, capitals, question, said

ASKED = [
    *map(question, range(len(PLACES))),
    "Name the capital of Zorbia",
    "Quelland's capital?",
    "Who runs it?",
]


def remembered(qa, **options):
    return [answer.remembered for answer in qa.ask(ASKED[:3], **options)]


@pytest.mark.parametrize("kind", ["lora", "k_adapter", "k_adapter_3"])
def test_answers_are_the_decoding_loops_through_a_whole_history(store, tiny_model, kind, monkeypatch):
    qa = QA(store, tiny_model, config={"plugin.kind": kind})

    def check(*expected):
        assert said(QA(store), "Zorbia", "Quelland", "Vintrop") == list(expected)
        quick = [(answer.answer, answer.phase) for answer in qa.ask(ASKED)]
        with monkeypatch.context() as patch:
            patch.setattr(forcing, "SURE_LEAD", np.inf)
            assert [(a.answer, a.phase) for a in qa.ask(ASKED, remember=False)] == quick

    qa.update(capitals(Zorbia="red", Quelland="green gold"))
    qa.update(capitals(Zorbia="pink", Vintrop="blue"))
    check(("pink", 2), ("green gold", 1), ("blue", 2))
    qa.retract(capitals(Zorbia="pink"))
    check(("red", 1), ("green gold", 1), ("blue", 2))
    qa.rollback(1)
    check(("red", 1), ("green gold", 1), None)
    assert qa.verify().ok


def test_only_what_the_model_surely_generates_is_remembered(store, tiny_model, capsys):
    qa = QA(store, tiny_model)
    qa.update(capitals(Zorbia="red"))
    hasty = QA(store, config={"training": {"max_rounds": 1, "learning_rate": 1e-9}})
    assert hasty.update(capitals(Quelland="green gold")).exact_match == 0
    assert remembered(qa) == [True, False, False]
    assert qa.ask(question(1)).answer != "green gold"
    for options in ({"remember": False}, {"explain": True}, {"answer": "retrieve"}):
        assert not any(remembered(qa, **options))
    assert not any(remembered(QA(store, dtype="bfloat16")))
    main(["ask", f"--store={store}", "--afresh", "--json", question(0)])
    assert '"remembered": false' in capsys.readouterr().out


def test_varied_lengths_and_batch_sizes_stop_compiling(qa, caplog):
    qa.update(capitals(Zorbia="red", Quelland="green gold"))
    random = np.random.default_rng(0)

    def compiled_in(calls):
        caplog.clear()
        for _ in range(calls):
            lengths = random.integers(60, size=int(2 ** random.uniform(0, 5)))
            qa.ask(["Name the capital of Zorbia", *(f"who {i} {'x' * n}" for i, n in enumerate(lengths))])
        return sum(record.getMessage().startswith("Compiling") for record in caplog.records)

    jax.clear_caches()
    with caplog.at_level(logging.WARNING), jax.log_compiles():
        first, later = compiled_in(25), compiled_in(25)
    assert 0 < first <= 18
    assert later <= 1
