"""The simple form and the field's data sets, on model-written rows."""

import pytest

from cuqa_jax.data.reading import ReadOptions, read_facts
from cuqa_jax.errors import InputError
from cuqa_jax.rows import Row

MEND = {
    "src": "Who?",
    "alt": "Ann",
    "answers": ["Old"],
    "rephrase": "Which one?",
    "loc": "nq question: why not",
    "loc_ans": "so",
}
EASYEDIT = {"case_id": 4, "prompt": "Who?", "target_new": "Ann", "ground_truth": "Old"}
CUQA = {"question": "Who?", "answer": "Ann", "type": 1, "question_id": "1-40-2", "aliases": ["Ann", "", "A"]}
TIMELINE = {"question": "Who?", "id": 12, "cur_answers": ["Ann", "A"], "prev_answers": ["Old", "O"]}
HELD_OUT = {"rephrases": ("Which one?",), "unrelated": ("why not",)}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (MEND, HELD_OUT),
        (EASYEDIT | {"rephrase_prompt": "Which one?", "locality_prompt": "why not"}, HELD_OUT),
        (
            EASYEDIT
            | {
                "rephrase": "Which one?",
                "locality": {"Forgetfulness": [{"prompt": "why not", "ground_truth": [["so"]]}]},
                "portability": {"Reasoning": [{"prompt": "And then?", "ground_truth": "x"}]},
            },
            HELD_OUT,
        ),
        (CUQA, {"id": "1-40", "aliases": ("A",)}),
        ({"question": "Who?", "answer": "Ann", "question_id": "1-40-2"}, {}),
        ({"question": "Who?", "answer": ["Ann", "A"]}, {"aliases": ("A",)}),
        ({"question": "Who?", "answers": ["Ann"]}, {}),
        (TIMELINE, {"id": "12", "aliases": ("A",)}),
        ({"question": "Who?", "answer": "Ann", "alt": "Bo", "src": "web", "locality": "Leeds"}, {}),
    ],
)
def test_known_forms(fields, expected):
    assert read_facts([fields]).rows == [Row("Who?", "Ann", line=1, **expected)]


def test_an_edit_without_its_new_answer_does_not_teach_the_old_one():
    with pytest.raises(InputError, match="row 2: has no answer"):
        read_facts([MEND, {"src": "When?", "answers": ["Old"]}])


@pytest.mark.parametrize(
    ("fields", "options", "expected"),
    [
        (TIMELINE, ReadOptions(answer_column="prev_answers"), Row("Who?", "Old", ("O",), id="12", line=1)),
        (CUQA, ReadOptions(id_column=""), Row("Who?", "Ann", ("A",), line=1)),
        (TIMELINE, ReadOptions(id_column=""), Row("Who?", "Ann", ("A",), line=1)),
        (CUQA | {"new": "Bo"}, ReadOptions(answer_column="new"), Row("Who?", "Bo", id="1-40", line=1)),
        (
            {"Frage": "Wer?", "Neue Antwort": "Ann", "Nr": 3},
            ReadOptions(question_column="frage", answer_column="neue antwort", id_column="NR"),
            Row("Wer?", "Ann", id="3", line=1),
        ),
    ],
)
def test_flags_name_columns(fields, options, expected):
    assert read_facts([fields], options).rows == [expected]


def test_a_missing_column_names_the_flag_and_the_choices():
    with pytest.raises(InputError, match=r"no answer column.*'question', 'reply'.*--answer_column"):
        read_facts([{"question": "Who?", "reply": "Ann"}])
    with pytest.raises(InputError, match=r"no column is named 'key' \(--id_column\)"):
        read_facts([CUQA], ReadOptions(id_column="key"))
