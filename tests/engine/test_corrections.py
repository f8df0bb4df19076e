import pytest

from cuqa_jax import InputError
from cuqa_jax.selector import memory
from tests.samples import PLACES, capitals, said

WORDINGS = ["What is the capital of Zorbia?", "Where does the Zorbian government sit?"]


@pytest.fixture
def taught(qa):
    qa.update(
        [
            {"question": WORDINGS[0], "paraphrases": WORDINGS[1:], "answer": "red", "id": "seat"},
            *capitals(Quelland="grey"),
        ]
    )
    return qa


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"question": "what is the capital of zorbia"}, "question"),
        ({"question": "What's the capital of Zorbia?"}, "meaning"),
        ({"question": "Who runs it?", "id": "seat"}, "id"),
    ],
)
def test_a_correction_wins_in_every_old_wording(taught, row, reason):
    (superseded,) = taught.update([row | {"answer": "blue"}]).superseded
    assert (superseded.old_answer, superseded.old_phase, superseded.answer, superseded.reason) == (
        "red",
        1,
        "blue",
        reason,
    )
    assert {(a.answer, a.phase) for a in taught.ask([*WORDINGS, row["question"]])} == {("blue", 2)}
    assert said(taught, "Quelland") == [("grey", 1)]


def test_a_near_twin_supersedes_nothing(taught):
    twins = [("What is the currency of Zorbia?", "gold"), ("What is the capital of Zorbio?", "pink")]
    assert taught.update(twins).superseded == []
    assert said(taught, "Zorbia") == [("red", 1)]


def test_a_correction_inherits_the_id_even_through_compaction(taught):
    taught.update(capitals(Zorbia="blue"))
    taught.compact()
    taught.update([{"question": "Who runs it?", "answer": "gold", "id": "seat"}])
    assert [answer.answer for answer in taught.ask(WORDINGS)] == ["gold", "gold"]


def test_the_later_of_two_rows_wins_and_both_are_reported(qa):
    (conflict,) = qa.update([*capitals(Zorbia="red", Quelland="grey"), *capitals(Zorbia="blue")]).conflicts
    assert (conflict.overruled.line, conflict.overruled.answer, conflict.kept.line) == (1, "red", 3)
    assert said(qa, "Zorbia") == [("blue", 1)]


def test_ids_that_only_number_the_rows_are_refused(qa):
    def numbered(form, places):
        return [
            {"id": n, "question": form.format(place), "answer": "red"} for n, place in enumerate(places, 1)
        ]

    qa.update(numbered("What is the capital of {}?", PLACES[:3]))
    others = numbered("Who founded {}?", PLACES[3:])
    with pytest.raises(InputError, match="row numbers"):
        qa.update(others)
    assert qa.update(others, id_column="").superseded == []
    assert len(qa.update(numbered("Where does the government of {} sit?", PLACES[:3])).superseded) == 3


def test_an_explanation_lists_the_nearest_facts(taught):
    nearest = taught.ask("Name the capital of Zorbia", explain=True).nearest
    assert (nearest[0].question, nearest[0].answer, nearest[0].phase) == (WORDINGS[0], "red", 1)
    assert nearest[0].score > 0.5 > max((near.score for near in nearest[1:]), default=0)


def test_a_fact_too_unsure_to_supersede_is_reported(taught, monkeypatch):
    monkeypatch.setattr(memory, "SUPERSEDING_PROBABILITY", 1.0)
    result = taught.update(
        [("What's the capital of Zorbia?", "blue"), ("Name the capital of Quelland", "grey")]
    )
    assert result.superseded == []
    assert [(kept.old_question, kept.old_answer, kept.answer) for kept in result.similar] == [
        (WORDINGS[0], "red", "blue")
    ]


def test_taught_paraphrases_are_scored_apart_from_held_out_ones(taught):
    row = {
        "question": WORDINGS[0],
        "answer": "red",
        "paraphrases": [WORDINGS[1], "Name the capital of Zorbia", "Why?"],
    }
    result = taught.evaluate([row])
    assert (result.count, result.taught_paraphrases.count) == (1, 1)
    assert vars(result.paraphrases) == {"count": 2, "exact_match": 0.5}
