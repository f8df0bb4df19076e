"""A store as release 0.2.0 wrote it. Never write it again: every later release must open it."""

import shutil
from pathlib import Path

from cuqa_jax import QA, Feedback
from tests.samples import question, said


def test_a_store_of_k_adapters_opens_whole_with_its_feedback(store):
    qa = QA(shutil.copytree(Path(__file__).with_name("format_2") / "k_adapter", store))
    assert said(qa, "Zorbia", "Quelland", "Vintrop") == [("pink", 2), ("green gold", 1), None]
    assert qa.ask(question(0)).remembered
    assert qa.verify().ok
    feedback = Feedback(qa)
    feedback.accept([item.id for item in feedback.waiting()])
    assert said(qa, "Vintrop") == [("blue", 3)]
