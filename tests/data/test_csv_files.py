"""CSV and TSV as people save and type them. All data is model-written."""

import pytest

from cuqa_jax.data.reading import ReadOptions, read_facts
from cuqa_jax.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (path := tmp_path / "facts.csv").write_bytes(text.encode())
        return read_facts(path, ReadOptions(**options))

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        'question,answer\n"Who, then?",007\nWhen?,N/A\n',
        '\ufeff"Question" , ANSWER \r\n"Who, then?" , 007\r\n\r\n  \r\nWhen?, "N/A" \r\n,\r\n',
        "sep=;\rquestion;answer\rWho, then?;007\rWhen?;N/A",
        'Questions\nExported by,"Ann\n\nanswer\tquestion\n007\tWho, then?\nN/A\tWhen?\n',
        ',question,answer,\n0,"Who, then?",007,\n1,When?,N/A,\n',
        'question,answer\n"Who, then?",007,\nWhen?,N/A\n',
        'question,answer\n"Who, then?",007\n\ufeffquestion,answer\nWhen?,N/A\n',
        'note,question,answer\n"a\nb, c","Who,\nthen?",007\n"d\ne",When?,N/A\n',
        "```csv\nquestion|answer\nWho, then?|007\nWhen?|N/A\n```\n",
    ],
)
def test_ways_of_saving_change_nothing(read, text):
    assert [(row.question, row.answer) for row in read(text).rows] == [
        ("Who, then?", "007"),
        ("When?", "N/A"),
    ]


def test_quotes_that_are_part_of_the_text_stay(read):
    rows = read(
        'question\tanswer\n"Emma" is by whom?\tAusten\nHow wide?\t5"\nWhich?\t"the ""B"" side"\n'
    ).rows
    assert [(row.question, row.answer) for row in rows] == [
        ('"Emma" is by whom?', "Austen"),
        ("How wide?", '5"'),
        ("Which?", 'the "B" side'),
    ]


@pytest.mark.parametrize("cell", ["A | B,C", "A\nB,C|", '[""A"", ""B,C""]', "['A', 'B,C']", "['A' 'B,C']"])
def test_lists_in_cells(read, cell):
    (row,) = read(f'question,answer,aliases,paraphrases\nWho?,Ann,"{cell}","{cell}"\n').rows
    assert row.aliases == row.paraphrases == ("A", "B,C")


def test_only_a_quoted_list_splits_an_answer(read):
    rows = read("question;answer\nA?;['x', \"y's\"]\nB?;[1, 2]\nC?;x|y\n").rows
    assert [(row.answer, row.aliases) for row in rows] == [("x", ("y's",)), ("[1, 2]", ()), ("x|y", ())]


@pytest.mark.parametrize(
    ("text", "bad_line", "reason", "answers"),
    [
        ("question,answer\nWhere?,Paris, France\nWho?,Ann\n", 2, "more cells", ["Ann"]),
        ("question,answer,\nWhere?,Paris, France\nWho?,Ann,\n", 2, "more cells", ["Ann"]),
        ("question,answer,id\nWhere, now?,Paris,\nWho?,Ann,\n", 2, "more cells", ["Ann"]),
        ('question,answer\nWhere?,"Paris\nWho?,Ann\n', 2, "not closed", ["Ann"]),
        ('question,answer\nWhere?,"Paris\nWho?,Ann\nHow?,"So, so"\n', 2, "not closed", ["Ann", "So, so"]),
        ('question,answer\nwhere,"Paris\nwho,Ann\nhow wide,5"\n', 2, "not closed", ["Ann", '5"']),
        ('question, answer\nWhere?, "Paris\nHow wide?, 5"\n', 2, "not closed", ['5"']),
        ("How?,So\nquestion,answer\nWho?,Ann\n", 1, "above the header", ["Ann"]),
        ('question,answer\nWho?,"Ann\nLee"\n\nWhen?\n', 5, "no answer", ["Ann Lee"]),
    ],
)
def test_a_broken_row_is_reported_and_costs_no_other(read, text, bad_line, reason, answers):
    file = read(text, skip_bad_rows=True)
    assert [(problem.line, reason in problem.reason) for problem in file.skipped] == [(bad_line, True)]
    assert [row.answer for row in file.rows] == answers


def test_a_repeated_column_matters_only_if_it_is_used(read):
    assert read("question,answer,note,note\nWho?,Ann,a,b\n").rows[0].answer == "Ann"
    with pytest.raises(InputError, match="'answer' is given twice"):
        read("question,answer,Answer\nWho?,Ann,Bo\n")


def test_a_file_without_a_header_is_refused(read):
    with pytest.raises(InputError, match="Add a header 'question'"):
        read("Who?,Ann\nWhen?,Now\n")
