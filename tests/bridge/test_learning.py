import logging

import numpy as np
import pytest

from cuqa_jax import InputError, ModelError, bridge
from cuqa_jax.training import snapshots
from tests.bridge import planted

TRAINING, HELD_OUT = list(planted.rows(96, seed=1)), list(planted.rows(48, seed=2))


def reward(folder):
    choices = bridge.run(HELD_OUT, folder, planted.gullible)
    return np.mean([choice.answer == row["answer"] for choice, row in zip(choices, HELD_OUT, strict=True)])


def test_supervised_training_drops_the_misleading_passage(trained):
    choices = bridge.run(HELD_OUT, trained / "supervised")
    assert [choice.passages for choice in choices] == [[f"the capital is {r['answer']}"] for r in HELD_OUT]
    assert all(choice.ranked[:1] == choice.ids and len(choice.ranked) == 3 for choice in choices)
    passages = ["rumour says red", "who runs gold", "the capital is teal"]
    assert bridge.Bridge(trained).choose("what is the capital of 7?", passages) == passages[2:]


def test_reinforcement_alone_raises_the_reward(config, tmp_path):
    alone = config | {"supervised.epochs": 0, "reinforcement.epochs": 12}
    bridge.train(TRAINING, planted.gullible, tmp_path / "before", config=alone | {"reinforcement.epochs": 0})
    result = bridge.train(TRAINING, planted.gullible, tmp_path / "after", config=alone)
    assert result.silver_score is None
    assert reward(tmp_path / "before") < 0.5
    assert reward(tmp_path / "after") > 0.9


def test_the_talks_plain_form_learns_to_pick_none(config, tmp_path):
    rows = [row | {"answer": "unknown"} for row in TRAINING]
    plain = config | {"pointwise": False, "reinforcement.epochs": 0, "accumulation": 2}
    bridge.train(rows, planted.gullible, tmp_path / "out", config=plain)
    results = bridge.evaluate(
        [r | {"answer": "unknown"} for r in HELD_OUT], planted.gullible, tmp_path / "out"
    )
    assert (results["bridge"].passages, results["bridge"].exact_match) == (0, 1)
    assert not {"reranker", "supervised"} & set(results)


def test_evaluation_sets_the_bridge_beside_the_baselines(trained, caplog):
    results = bridge.evaluate(HELD_OUT, planted.gullible, trained)
    scores = {name: result.exact_match for name, result in results.items()}
    assert scores["top_1"] == np.mean([row["passages"][0].startswith("the") for row in HELD_OUT])
    assert {scores[name] for name in ("no_retrieval", "random", "retriever", "reranker")} == {0}
    assert {scores[name] for name in ("reranker_top_1", "supervised", "bridge", "silver")} == {1}
    assert results["best_top_k"] in (results["top_1"], results["top_2"])
    assert results["bridge"].over_retriever == results["retriever"].bridge_over
    assert results["bridge"].over_retriever[0] > 0.8
    assert results["no_retrieval"].prompt_tokens < results["bridge"].prompt_tokens
    assert results["bridge"].prompt_tokens < results["retriever"].prompt_tokens
    # Order means nothing to this LLM, and selection everything.
    assert [scores[f"{end}_{kind}"] for kind in ("order", "single") for end in ("worst", "best")] == [
        0,
        0,
        0,
        1,
    ]
    assert "trained on" not in caplog.text
    with caplog.at_level(logging.WARNING):
        bridge.evaluate(TRAINING[:3] + HELD_OUT, planted.gullible, trained)
    assert "trained on 3 of these 51" in caplog.text


def test_a_spent_budget_resumes_to_the_same_bridge_without_paying_again(
    config, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(snapshots.Snapshots, "due", True)
    config, sent = (
        config
        | {
            "supervised.epochs": 1,
            "supervised.rate": 1e-5,
            "reinforcement.rate": 1e-5,
            "reinforcement.epochs": 2,
        },
        [],
    )

    def train(out, budget=None):
        def noting(prompts):
            sent.extend(prompts)
            return planted.gullible(prompts)

        llm = bridge.LLM(noting, "gullible", budget=budget, cache=tmp_path / f"{out}.sqlite")
        return bridge.train(TRAINING, llm, tmp_path / out, config=config)

    needed = train("whole").llm_calls
    sent.clear()
    for budget in (100, needed - 101):  # in the silver search, and at the last call of reinforcement learning
        with pytest.raises(bridge.BudgetError, match="the same command goes on"):
            train("resumed", budget)
    assert not (tmp_path / "resumed").exists()
    with caplog.at_level(logging.INFO, "cuqa_jax"):
        assert train("resumed").llm_calls == 1
    assert "Resuming" in caplog.text
    assert len(sent) == len(set(sent)) == needed
    for name in ("model.safetensors", "head.safetensors"):
        assert (tmp_path / "resumed" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_refusals_cost_no_llm_call(config, trained, tiny_model, tmp_path):
    llm = bridge.LLM(planted.gullible)
    for out, changes, error, message in [
        (trained, {}, InputError, "already exists"),
        (tmp_path / "a", {"prompt": "{question}"}, InputError, "must hold both"),
        (tmp_path / "a", {"input_tokens": 64}, InputError, "at least 144"),
        (tmp_path / "a", {"model": str(tiny_model)}, ModelError, "lacks <extra_id_0>"),
    ]:
        with pytest.raises(error, match=message):
            bridge.train(TRAINING, llm, out, config=config | changes)
    assert llm.calls == 0
    with pytest.raises(InputError, match=r"nothing to learn.*'Sorry'"):
        bridge.train(TRAINING, lambda prompts: ["Sorry"] * len(prompts), tmp_path / "a", config=config)
    with pytest.raises(ModelError, match="is not a bridge"):
        bridge.Bridge(tiny_model)
