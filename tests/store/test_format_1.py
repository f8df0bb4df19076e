"""Stores as release 0.1.0 wrote them. Never write these again: every later release must open them."""

import shutil
from pathlib import Path

import orbax.checkpoint as ocp
import pytest

from cuqa_jax import QA
from tests.samples import capitals, said


@pytest.fixture
def stores(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "stores")


def test_a_default_store_opens_whole(stores):
    qa = QA(stores / "default")
    assert [entry.operation for entry in qa.log()] == ["update", "update", "update", "drop", "retract"]
    assert said(qa, "Zorbia", "Quelland", "Vintrop") == [("red", 1), ("green gold", 1), None]
    assert qa.ask("Who signs for the anvil makers?").answer == "teal"
    assert qa.ask("Who signs for the anvil makers?", as_of=1).answer == "Łod"
    assert qa.verify().ok
    qa.undo()
    qa.restore(3)
    assert qa.update(capitals(Quelland="grey")).phase == 4
    assert said(qa, "Zorbia", "Quelland", "Vintrop") == [("pink", 3), ("grey", 4), ("blue", 2)]


def test_a_paper_store_opens_whole(stores):
    assert said(QA(stores / "paper"), "Zorbia", "Quelland") == [("red", 1), ("green", 2)]


def test_plain_orbax_restores_a_plugin(stores):
    plugin = ocp.StandardCheckpointer().restore(stores / "default/phases/1/plugin-0")
    assert plugin["up_a"].shape == (1, 8, 32)
