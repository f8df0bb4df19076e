"""A store as release 0.3.0 wrote it. Never write it again: every later release must open it."""

import shutil
from pathlib import Path

from cuqa_jax import QA
from tests.samples import capitals, said


def test_a_store_of_plugins_that_know_places_opens_whole(store):
    qa = QA(shutil.copytree(Path(__file__).with_name("format_3") / "default", store))
    assert qa.verify().ok
    qa.update(capitals(Vintrop="blue"))
    assert said(qa, "Zorbia", "Quelland", "Vintrop") == [("red", 1), ("green gold green", 1), ("blue", 2)]
