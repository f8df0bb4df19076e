import itertools
import logging

import numpy as np
import pytest

from cuqa_jax.bridge import choosing
from cuqa_jax.bridge.inputs import Symbols, lay_out
from cuqa_jax.bridge.policy import Policy, Weights, new_head
from cuqa_jax.bridge.settings import Settings
from cuqa_jax.data.passages import Question
from cuqa_jax.model.backbone import Backbone


@pytest.fixture(scope="module")
def backbone(config):
    return Backbone.load(config["model"])


def test_only_valid_sequences_have_any_probability(backbone):
    questions = [Question("who", (), ("red", "blue", "gold")[:count]) for count in (3, 2, 0)]
    inputs, head = lay_out(questions, backbone.tokenizer, Settings()), new_head(backbone.model)
    head["ids"] += 1e-3 * np.random.default_rng(0).standard_normal(head["ids"].shape)
    every = np.array(list(itertools.product(range(4), repeat=3)))
    forcing = np.tile(1e6 * np.eye(4, dtype=np.float32)[every], (3, 1, 1, 1))
    policy = Policy(Symbols.of(backbone.tokenizer), True, "float32")
    written = choosing.write(policy, Weights(backbone.model, head), inputs, forcing, 3)
    for count, ids, log_probs in zip((3, 2, 0), written.ids, written.log_probs, strict=True):
        chances = dict(zip(map(choosing.without_ends, ids), np.exp(log_probs), strict=True))
        valid = {ids for length in range(4) for ids in itertools.product(range(count), repeat=length)}
        assert set(chances) == valid  # none, reordered and repeated ones, and nothing else
        assert sum(chances.values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("pointwise", [True, False])
def test_long_texts_share_the_input_and_crowd_out_no_candidate(backbone, pointwise, caplog):
    tokenizer, sentinels = backbone.tokenizer, Symbols.of(backbone.tokenizer).sentinels
    question = Question("who " * 500, (), ("red " * 900, "blue <extra_id_0>", "gold " * 900))
    with caplog.at_level(logging.INFO, "cuqa_jax"):
        tokens = lay_out([question], tokenizer, Settings(input_tokens=200, pointwise=pointwise)).tokens
    pieces = [tokenizer.pieces[token] for token in tokens[tokens >= 0]]
    assert tokens.size <= 200
    assert [token for token in tokens.flat if token in sentinels] == list(sentinels[:3])
    assert pieces.count("▁red") == pieces.count("▁gold") == 32
    assert {"▁blue", "▁who"} <= set(pieces)
    assert "reads only the start" in caplog.text
