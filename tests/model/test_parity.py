"""Our T5 against transformers' PyTorch T5. Outside CI, it is skipped without the parity extra."""

import importlib.resources
import os

import numpy as np
import pytest
import yaml

from cuqa_jax.config import DecodingSettings
from cuqa_jax.data.reading import read_questions
from cuqa_jax.model import generating
from cuqa_jax.model.backbone import Backbone
from tests import tiny

if not os.environ.get("CI"):
    pytest.importorskip("torch")
    pytest.importorskip("chatterbot_corpus")

import torch
import transformers

REAL_MODELS = ["google-t5/t5-small", "google/flan-t5-small"]


@pytest.fixture(scope="module")
def questions():
    """200 real questions: from the file in $CUQA_PARITY_QUESTIONS, or the ChatterBot corpus's longest."""
    if path := os.environ.get("CUQA_PARITY_QUESTIONS"):
        return read_questions(path)[:200]
    files = (importlib.resources.files("chatterbot_corpus") / "data" / "english").iterdir()
    talks = [talk for file in files for talk in yaml.safe_load(file.read_bytes())["conversations"]]
    asked = {line for talk in talks for line in talk if isinstance(line, str) and line.endswith("?")}
    return sorted(asked, key=lambda line: (len(line), line))[-200:]


def logit_gap(backbone, reference, question, answer):
    question, answer = np.array([question]), np.array([answer])
    with torch.no_grad():
        expected = reference(input_ids=torch.tensor(question), decoder_input_ids=torch.tensor(answer)).logits
    model = backbone.model
    states = model.encode(question, question * 0)
    return np.abs(
        model.logits(model.decode(answer, answer * 0, states, question * 0)) - expected.numpy()
    ).max()


def reference_tokens(reference, sequences, settings):
    width = max(map(len, sequences))
    ids = torch.tensor([tokens + [0] * (width - len(tokens)) for tokens in sequences])
    generated = reference.generate(
        input_ids=ids,
        attention_mask=ids != 0,
        max_new_tokens=settings.answer_tokens,
        repetition_penalty=settings.repetition_penalty,
        do_sample=False,
    )
    return [row[: row.index(1) + 1] if 1 in row else row for row in generated[:, 1:].tolist()]


@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_models_match(name, questions):
    backbone = Backbone.load(name, "float32")
    reference = transformers.T5ForConditionalGeneration.from_pretrained(name)
    sequences = backbone.tokenizer.encode(questions)
    assert sequences == transformers.AutoTokenizer.from_pretrained(name)(questions).input_ids

    # Long enough to reach every relative position bucket.
    long = [token for tokens in sequences for token in tokens][:200]
    assert logit_gap(backbone, reference, long, long[:150]) < 1e-3
    assert logit_gap(backbone, reference, sequences[0], [0, *sequences[1]]) < 1e-3

    encoded = backbone.encode(questions)
    for count, settings in [
        (200, DecodingSettings(answer_tokens=40)),
        (40, DecodingSettings(answer_tokens=10, repetition_penalty=2.5)),
    ]:
        ours = generating.generate(backbone.model, encoded.of_each(range(count)), settings)
        assert [one.tokens for one in ours] == reference_tokens(reference, sequences[:count], settings)


@pytest.mark.parametrize("feed_forward", ["relu", "gated-gelu"])
@pytest.mark.parametrize("tied", [True, False])
def test_each_variant_matches(tmp_path, feed_forward, tied):
    folder = tiny.write_model(
        tmp_path, feed_forward_proj=feed_forward, tie_word_embeddings=tied, num_decoder_layers=3
    )
    reference = transformers.T5ForConditionalGeneration.from_pretrained(folder)
    assert logit_gap(Backbone.load(folder, "float32"), reference, list(range(5, 40)), [0, 9, 30, 7]) < 1e-3


def test_a_folder_saved_by_transformers_loads_the_same(tmp_path, tiny_model, tiny_backbone):
    reference = transformers.T5ForConditionalGeneration.from_pretrained(tiny_model)
    reference.save_pretrained(tmp_path, max_shard_size="100KB")
    (tmp_path / "tokenizer.json").write_bytes((tiny_model / "tokenizer.json").read_bytes())
    assert len(list(tmp_path.glob("model-*.safetensors"))) > 1
    assert Backbone.load(tmp_path).fingerprint == tiny_backbone.fingerprint
