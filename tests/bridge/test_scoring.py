import numpy as np
import pytest
import sacrebleu

from cuqa_jax import bridge
from cuqa_jax.bridge import intervals, judging, rewards
from cuqa_jax.data.passages import Question


def echo(prompts):
    return [prompt.partition("|")[0] for prompt in prompts]


def test_silver_search_appends_the_best_passage_until_none_helps():
    rows = [
        {"question": "two hops", "answer": "x y z", "passages": ["noise", "z", "x y"]},
        {"question": "a tie", "answer": "x", "passages": ["noise", "x", "x"]},
        {"question": "nothing helps", "answer": "x", "passages": ["noise", "more"]},
        {"question": "no candidates", "answer": "x", "passages": []},
    ]
    llm = bridge.LLM(echo)
    found = bridge.search_silver(rows, llm, config={"reward": "f1", "prompt": "{passages}|{question}"})
    assert [(one.ids, one.score) for one in found] == [((2, 1), 1), ((1,), 1), ((), 0), ((), 0)]
    assert found[0].alone == pytest.approx([0, 0.5, 0.8])
    assert llm.calls == 6 + 3 + 3 + 1  # a perfect score ends the search, and equal prompts are sent once


def test_rewards():
    assert rewards.named("exact_match")("The Nile.", ["Amazon", "nile"]) == 1
    assert rewards.named("f1")("the river Nile", ["Amazon", "Nile"]) == pytest.approx(2 / 3)
    assert rewards.named("f1")("", ["Nile"]) == 0
    reply, answer = "the blocks are big enough to write in", "the blocks are large enough to write in"
    assert rewards.named("bleu")(reply, [answer]) == sacrebleu.sentence_bleu(reply, [answer]).score / 100
    assert rewards.named("bleu")(answer, [answer]) == 1


def test_braces_in_texts_stay_text():
    question = Question("{passages}?", (), ("{question}", r"\1 {"))
    assert judging.prompt("{x} {passages} {question}", question, (1, 0, 0)) == (
        "{x} \\1 {\n\n{question}\n\n{question} {passages}?"
    )


def test_intervals_cover_the_truth_95_times_in_100():
    random, covered = np.random.default_rng(0), []
    for _ in range(2000):
        cells = random.choice(4, 200, p=[0.4, 0.1, 0.05, 0.45])  # both right, the first, the second, neither
        first, second = cells < 2, cells % 2 == 0
        share, difference = intervals.of_share(first), intervals.of_difference(first, second)
        covered.append((share[0] < 0.5 < share[1], difference[0] < 0.05 < difference[1]))
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.015)
