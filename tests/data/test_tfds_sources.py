"""TFDS names, on a tiny model-written data set that is prepared locally."""

import socket
from pathlib import Path

import pytest
import tensorflow_datasets as tfds

from cuqa_jax.data.reading import ReadOptions, read_facts
from cuqa_jax.errors import InputError
from cuqa_jax.rows import Row


class TinyFacts(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {"question": tfds.features.Text(), "answer": tfds.features.Sequence(tfds.features.Text())}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples("Who?"), "validation": self._generate_examples("Which?")}

    def _generate_examples(self, question):
        yield 0, {"question": question, "answer": ["Zoë", "007"]}


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    attempts = []

    def refuse(*args, **kwargs):
        attempts.append(args)
        raise OSError("tests have no network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.chdir(tmp_path)
    yield
    assert not attempts


def test_a_data_set_is_prepared_and_read(capsys):
    file = read_facts("tfds:tiny_facts")
    assert file.rows == read_facts("tiny_facts").rows == [Row("Who?", "Zoë", ("007",), line=1)]
    assert read_facts("tfds:tiny_facts:1.0.0:validation[:1]").rows[0].question == "Which?"
    assert file.name == "tfds:tiny_facts"
    assert capsys.readouterr().out == ""
    with pytest.raises(InputError, match="Unknown split"):
        read_facts("tfds:tiny_facts:test")


def test_wrong_columns_are_refused_before_any_download():
    with pytest.raises(InputError, match="no column is named 'label'"):
        read_facts("tfds:tiny_facts", ReadOptions(answer_column="label"))
    assert not Path("tfds/tiny_facts").exists()


def test_a_mistyped_name_is_not_loaded():
    Path("tiny_facts.csv").touch()
    for name in ("tiny_facts", "my_facts"):
        with pytest.raises(InputError, match="No such file"):
            read_facts(name)
    with pytest.raises(InputError, match="no data set of this name"):
        read_facts("tfds:my_facts")
