import gzip

import pytest

from cuqa_jax import InputError
from cuqa_jax.bridge.candidates import with_candidates
from cuqa_jax.bridge.settings import Settings
from cuqa_jax.data.passages import Question, read_corpus, read_with_passages
from cuqa_jax.data.reading import ReadOptions
from tests.bridge import planted

PLAIN = ReadOptions()
ASKED = {"question": "Who?", "answer": "Ada"}
EXPECTED = [Question("Who?", ("Ada",), ("A: One. Two.", "B: Three."))]


@pytest.mark.parametrize(
    "fields",
    [
        {"Passages": ["A: One.  Two.", "", "B: Three."]},
        {"ctxs": [{"title": "A", "text": "One. Two.", "isgold": True}, {"Title": "B", "Text": "Three."}]},
        {"context": [["A", ["One.", " Two."]], ["B", ["Three."]]]},
        {"context": {"title": ["A", "B"], "sentences": [["One.", " Two."], ["Three."]]}},
        {"passage 10": "B: Three.", "passage 2": "A: One. Two."},
    ],
)
def test_the_fields_forms_of_passages(fields, tmp_path):
    assert read_with_passages(planted.write_rows(tmp_path / "q.jsonl", [ASKED | fields]), PLAIN) == EXPECTED


@pytest.mark.parametrize(
    "cell",
    [
        "['A: One. Two.', 'B: Three.']",
        '[{""title"": ""A"", ""text"": ""One. Two.""}, ""B: Three.""]',
        "[{'title': 'A', 'text': 'One. Two.', 'isgold': True}, {'title': 'B', 'text': 'Three.'}]",
        "{'title': ['A', 'B'], 'sentences': [['One.', 'Two.'], ['Three.']]}",
    ],
)
def test_passages_in_a_cell(cell, tmp_path):
    text = f'Question;Answer;Passages\r\n\r\nWho?;Ada;"{cell}"\r\n'
    (tmp_path / "q.csv.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    assert read_with_passages(tmp_path / "q.csv.gz", PLAIN) == EXPECTED


def test_bad_rows_are_named_or_skipped(caplog):
    rows = [ASKED | {"passages": ["x"]}, ASKED, ASKED | {"passages": [{"body": "x"}]}, {"question": "Who?"}]
    with pytest.raises(
        InputError, match=r"(?s)3 bad rows.*2: has no 'passages'.*3: .*'body'.*4: has no answer"
    ):
        read_with_passages(rows, PLAIN)
    assert len(read_with_passages(rows, ReadOptions(skip_bad_rows=True))) == 1
    assert "row 3" in caplog.text
    with pytest.raises(InputError, match=r"no column of passages.*--corpus"):
        read_with_passages([ASKED], PLAIN)


def test_too_many_candidates_are_refused_unless_a_setting_cuts_them():
    rows = [ASKED | {"passages": list(map(str, range(100)))}]
    with pytest.raises(InputError, match="has 100 passages"):
        with_candidates(rows, Settings())
    assert with_candidates(rows, Settings(candidates=2))[0].passages == ("0", "1")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "A: One, two.\n\nB: Three.\nB: Three.\n"),
        ("c.tsv", "id\ttext\ttitle\n1\tOne, two.\tA\n2\tThree.\tB\n"),
        ("c.jsonl", '{"_id": 1, "title": "A", "text": "One, two."}\n{"contents": "B: Three."}\n'),
    ],
)
def test_corpora(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    assert read_corpus(tmp_path / name, PLAIN) == ["A: One, two.", "B: Three."]
