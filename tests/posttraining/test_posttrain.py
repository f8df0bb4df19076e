import json
from pathlib import Path

import jax
import numpy as np
import pytest

from cuqa_jax.cli.main import main
from cuqa_jax.errors import InputError
from cuqa_jax.model import checkpoint, seq2seq
from cuqa_jax.model.backbone import Backbone
from cuqa_jax.model.probes import unit_gates
from cuqa_jax.posttraining import adapting
from cuqa_jax.posttraining.contrast import Contrasted, contrastive_losses
from cuqa_jax.posttraining.corruption import Corpus
from cuqa_jax.posttraining.posttrain import posttrain
from cuqa_jax.posttraining.settings import Settings
from cuqa_jax.training import importance, preemption, supervised

CONFIG = {"steps": 30, "length": 32, "batch_size": 4, "importance_batches": 2, "learning_rate": 3e-3}


@pytest.fixture(scope="module")
def first(small_model, sentences, tmp_path_factory):
    out = tmp_path_factory.mktemp("posttrained") / "first"
    return posttrain(small_model, sentences(256), out=out, config=CONFIG)


def test_the_loss_falls_and_importance_is_saved_and_drawn(first, backbone, sentences):
    assert (first.steps, first.tokens, first.inherited) == (30, 2048, False)
    assert first.losses["training"][1] < first.losses["training"][0] - 1
    corpus = Corpus.of(backbone, sentences(256), 32)
    general = adapting.measure(backbone.model, corpus, Settings().override(CONFIG), "float32")
    trained = Backbone.load(first.out).model
    learned = adapting.measure(
        trained, corpus, Settings().override(CONFIG), "float32", importance.cross_entropy
    )
    for kind, saved in importance.load(first.out).items():
        np.testing.assert_array_equal(saved, np.maximum(general[kind], learned[kind]))
    assert Path(first.out, "importance.png").read_bytes().startswith(b"\x89PNG")


def test_a_second_domain_inherits_importance_and_spares_its_units(first, sentences, tmp_path, capsys):
    base, out = tmp_path / "base", tmp_path / "second"
    base.mkdir()
    before = checkpoint.read(Path(first.out))[1]
    checkpoint.write(before, Path(first.out), base)
    earlier = importance.load(first.out)
    earlier["encoder.hidden"][0, 5] = 1
    importance.save(earlier, base)
    for count in (100, 156):
        (tmp_path / f"{count}.txt").write_text("\n".join(sentences(count, "who is the capital of")))
    texts = [f"--text={tmp_path}/100.txt", f"--text={tmp_path}/156.txt"]
    flags = [f"--config.{name}={value}" for name, value in CONFIG.items()]
    assert main(["posttrain", f"--model={base}", *texts, f"--out={out}", *flags, "--steps=7", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["steps"], result["tokens"], result["inherited"]) == (7, 2048, True)
    later = importance.load(out)
    assert all((later[kind] >= earlier[kind]).all() for kind in earlier)
    assert later["decoder.hidden"].mean() > earlier["decoder.hidden"].mean()
    name = "encoder.block.0.layer.1.DenseReluDense.wi.weight"
    assert np.flatnonzero((checkpoint.read(out)[1][name] == before[name]).all(axis=1)).tolist() == [5]


def test_an_interrupted_run_resumes_to_the_same_model(first, small_model, sentences, tmp_path, monkeypatch):
    out, metrics = tmp_path / "out", tmp_path / "metrics"
    with monkeypatch.context() as patch, pytest.raises(preemption.Preempted):
        patch.setattr(preemption, "noticed", lambda: True)
        posttrain(small_model, sentences(256), out=out, config=CONFIG)
    assert not out.exists()
    resumed = posttrain(small_model, sentences(256), out=out, config=CONFIG, metrics=metrics)
    lines = map(json.loads, (metrics / "metrics.jsonl").read_text().splitlines())
    assert [line["step"] for line in lines if line["series"] == "training"] == list(range(17, 31))
    assert resumed.losses == first.losses
    assert Backbone.load(out).fingerprint == Backbone.load(first.out).fingerprint


def test_transformers_loads_the_result(first, sentences):
    torch = pytest.importorskip("torch")
    from transformers import T5ForConditionalGeneration

    ours = Backbone.load(first.out)
    (batch,) = Corpus.of(ours, sentences(8), 32).sample(2, 0).batches(2, 1)
    inputs, labels = (torch.tensor(ids, dtype=torch.long) for ids in (batch.inputs, batch.targets))
    theirs = T5ForConditionalGeneration.from_pretrained(first.out)(inputs, labels=labels).logits
    np.testing.assert_allclose(jax.jit(seq2seq.logits)(ours.model, batch), theirs.detach(), atol=1e-3)


def test_bad_requests_are_refused_before_any_work(first, small_model, tmp_path):
    with pytest.raises(InputError, match="already exists"):
        posttrain(small_model, ["red"], out=first.out)
    with pytest.raises(InputError, match="dropout cannot be 0"):
        posttrain(small_model, ["red"], out=tmp_path / "a", config={"contrast": 1, "dropout": 0})
    assert main(["posttrain", "--model=m", "--text=t", f"--out={tmp_path}/a", "--steps=0"]) == 1
    assert not list(tmp_path.iterdir())


def test_a_random_mask_has_each_layers_values_in_another_order():
    units = {"encoder.hidden": np.arange(200).reshape(2, 100) / 200}
    mask = adapting.shuffled(units, 0)["encoder.hidden"]
    np.testing.assert_array_equal(np.sort(mask), units["encoder.hidden"])
    assert (mask != units["encoder.hidden"]).mean() > 0.9


def test_the_contrastive_loss_pairs_each_anchor_with_its_own_positive():
    anchors, real = np.eye(3, dtype=np.float32), np.array([True, True, False])
    negatives = np.float32([[3, 0, 0], [0, 0, 1], [1, 0, 0]])
    losses = contrastive_losses(anchors, 2 * anchors, negatives, real, 0.5)
    np.testing.assert_allclose(losses, [np.log(2 + np.exp(-2)), np.log(1 + 2 * np.exp(-2)), 0], rtol=1e-5)


def test_the_contrastive_term_sees_the_gated_pass(backbone, sentences):
    (batch,) = Corpus.of(backbone, sentences(16), 32).sample(1, 0).batches(1, 1)
    shared, ones = supervised.Shared(0, float(batch.targets.size)), unit_gates(backbone.model.arch)
    loss = jax.jit(Contrasted(supervised.Likelihood("float32"), 2.0, 0.05))

    def term(gates):
        total, scored = loss(backbone.model, gates, batch, shared)
        return float(total - scored.losses.mean())

    assert term(ones) == pytest.approx(2 * np.log(2), abs=1e-3)  # the negative is the positive
    assert term(jax.tree.map(np.zeros_like, ones)) < 0.9 * term(ones)
