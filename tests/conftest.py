import dataclasses
import os
from pathlib import Path

import pytest

from cuqa_jax import QA
from cuqa_jax.model.backbone import Backbone
from tests import tiny

# The tests and the processes that they start share compiled programs, apart from the user's.
os.environ.setdefault("CUQA_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "cuqa"))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def tiny_backbone(tiny_model):
    return Backbone.load(tiny_model)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def qa(store, tiny_model):
    return QA(store, tiny_model)


@pytest.fixture(autouse=True)
def remembered_answers_are_checked(monkeypatch):
    """In every test, a remembered answer must be the one that the model generates now."""
    ask = QA.ask

    def checked(self, questions, **options):
        questions = questions if isinstance(questions, str) else list(questions)
        given = ask(self, questions, **options)
        remembered = [a for a in ([given] if isinstance(questions, str) else given) if a.remembered]
        if remembered:
            afresh = ask(self, [a.question for a in remembered], **options | {"remember": False})
            assert [dataclasses.replace(a, remembered=True) for a in afresh] == remembered
        return given

    monkeypatch.setattr(QA, "ask", checked)
