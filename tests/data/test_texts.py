import gzip
import json

import pytest
import tensorflow_datasets as tfds

from cuqa_jax.data.texts import read_labelled, read_texts
from cuqa_jax.errors import InputError

TEXTS = ['Zoë said, "yes".', "Second; text"]
LINES = "\n".join(TEXTS)
TABLE = 'Text,LABEL\n"Zoë said, ""yes"".",Good\nSecond; text,-1\n'
JSON_LINES = "\n".join(
    json.dumps({"text": t, "label": x, "meta": {}}) for t, x in zip(TEXTS, ("good", -1), strict=True)
)


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", LINES),
        ("a.txt", "\ufeff" + LINES.replace("\n", "\r\n\r\n")),
        ("a.txt", LINES.encode("utf-16")),
        ("a.txt.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("a.csv", TABLE),
        ("a.jsonl", JSON_LINES),
        ("a.json", json.dumps(TEXTS)),
    ],
)
def test_every_form_gives_the_same_texts(saved, name, content):
    assert read_texts(saved(name, content)) == read_texts(TEXTS) == TEXTS


@pytest.mark.parametrize(("name", "content"), [("a.csv", TABLE), ("a.jsonl", JSON_LINES)])
def test_labels_are_text_in_lower_case(saved, name, content):
    assert [row[:2] for row in read_labelled(saved(name, content))] == [(TEXTS[0], "good"), (TEXTS[1], "-1")]


def test_another_column_must_be_named(saved):
    path = saved("a.jsonl", '{"Body": "red", "question": "who"}')
    with pytest.raises(InputError, match=r"a.jsonl: no column is named 'text' \(--text_column\).*'body'"):
        read_texts(path)
    with pytest.raises(InputError, match="no column is named 'text'"):
        read_texts([{"question": "who", "answer": "red"}])
    assert read_texts(path, text_column="Body") == ["red"]


def test_bad_rows_stop_the_read_unless_skipped(saved, caplog):
    path = saved("a.csv", "text,label\nred,a\nblue,\n,\n,b\n")
    with pytest.raises(InputError, match="line 3: the label is missing\n  line 5: the text is missing"):
        read_labelled(path)
    assert read_labelled(path, skip_bad_rows=True) == [("red", "a", 2)]
    assert "line 3" in caplog.text
    with pytest.raises(InputError, match="no usable rows"):
        read_texts(saved("empty.txt", "\n"))


def test_aspects_are_marked_in_their_sentence(saved):
    rows = "The $T$ was slow .\r\nwait staff\r\n-1\r\n$T$ is fine\r\ntext\r\n0\r\n"
    assert read_labelled(saved("a.xml.seg", rows)) == [
        ("The [[ wait staff ]] was slow .", "negative", 1),
        ("[[ text ]] is fine", "neutral", 4),
    ]
    with pytest.raises(InputError, match="line 7 does not start"):
        read_labelled(saved("a.seg", rows + "The $T$\n1\n"))


class TinyReviews(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {"text": tfds.features.Text(), "label": tfds.features.ClassLabel(names=["bad", "good"])}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        yield 0, {"text": "Zoë", "label": "bad"}


def test_a_tfds_set_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))
    with pytest.raises(InputError, match="--text_column"):
        read_texts("tfds:tiny_reviews", text_column="body")
    assert read_texts("tfds:tiny_reviews") == ["Zoë"]
    assert read_labelled("tfds:tiny_reviews") == [("Zoë", "0", 1)]
