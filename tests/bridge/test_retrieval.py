import json

import numpy as np
import pytest
import safetensors.numpy

from cuqa_jax import ModelError, bridge
from tests import tiny
from tests.bridge import planted

CORPUS = ["the capital is red", "who runs gold", "where was teal born", "the capital of blue is grey"]


@pytest.fixture
def gtr(tmp_path):
    """The tiny T5 as sentence-transformers stores GTR: an encoder, and a projection beside it."""
    folder = tiny.write_model(tmp_path / "gtr", tie_word_embeddings=True, architectures=["T5EncoderModel"])
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    encoder = {name: weight for name, weight in weights.items() if not name.startswith("decoder")}
    safetensors.numpy.save_file(encoder, folder / "model.safetensors", {"format": "pt"})
    (dense := folder / "2_Dense").mkdir()
    identity = "torch.nn.modules.linear.Identity"
    (dense / "config.json").write_text(json.dumps({"bias": False, "activation_function": identity}))
    matrix = np.random.default_rng(0).standard_normal((32, 64), np.float32)
    safetensors.numpy.save_file({"linear.weight": matrix}, dense / "model.safetensors")
    return folder


def test_bm25_ranks_and_leaves_out_what_shares_no_word():
    found = bridge.BM25(CORPUS)(["What is the capital of Blue?", "zebra", "the"], 9)
    assert found == [[CORPUS[3], CORPUS[0]], [], []]


def test_a_retriever_supplies_the_candidates(trained):
    retriever, questions = (
        bridge.BM25([*CORPUS[:3], "capital rumour says pink"]),
        ["what is the capital", "zebra"],
    )
    choices = bridge.run(questions, trained, planted.gullible, retriever=retriever)
    assert [(choice.passages, choice.answer) for choice in choices] == [(CORPUS[:1], "red"), ([], "unknown")]


def test_dense_vectors_are_the_projected_mean_of_the_encoders_states(gtr, tiny_backbone, caplog):
    dense, encoded = bridge.Dense(CORPUS, gtr), tiny_backbone.encode(CORPUS)
    means = np.array([states.mean(axis=0) for states in np.split(encoded.states, encoded.offsets[1:-1])])
    whole = tiny.write_model(gtr.with_name("whole"))
    assert bridge.Dense(CORPUS, whole).vectors(CORPUS) == pytest.approx(unit(means), abs=1e-5)

    projection = safetensors.numpy.load_file(gtr / "2_Dense" / "model.safetensors")["linear.weight"]
    (gtr / "2_Dense").rename(gtr / "unused")
    expected = unit(bridge.Dense(CORPUS, gtr).vectors(CORPUS) @ projection.T)
    assert dense.vectors(CORPUS) == pytest.approx(expected, abs=1e-5)
    assert dense(CORPUS, 3) == [[CORPUS[i] for i in row[:3]] for row in np.argsort(-expected @ expected.T)]
    assert len(dense(["red " * 600], 9)[0]) == 4
    assert "only the first 512 tokens of 1" in caplog.text


def test_a_projection_that_cannot_be_followed_is_refused(gtr):
    (gtr / "2_Dense" / "config.json").write_text('{"bias": true}')
    with pytest.raises(ModelError, match="has a bias"):
        bridge.Dense(CORPUS, gtr)
    (gtr / "2_Dense" / "model.safetensors").unlink()
    with pytest.raises(ModelError, match="cannot be read"):
        bridge.Dense(CORPUS, gtr)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
