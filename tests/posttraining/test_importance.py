import jax
import numpy as np
import pytest

from cuqa_jax.data.packing import Ragged
from cuqa_jax.errors import ModelError
from cuqa_jax.model import seq2seq
from cuqa_jax.model.backbone import Backbone
from cuqa_jax.model.probes import Probe, unit_gates
from cuqa_jax.training import importance
from tests import tiny

KEY = jax.random.PRNGKey(0)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its activation is smooth, as finite differences need."""
    folder = tmp_path_factory.mktemp("smooth")
    return Backbone.load(tiny.write_model(folder, feed_forward_proj="gated-gelu", num_heads=4)).model


@pytest.fixture(scope="module")
def batches():
    random = np.random.default_rng(0)
    examples = seq2seq.Examples(*(Ragged.of(random.integers(3, 90, (14, length))) for length in (20, 6)))
    return [examples.batch(bins) for bins in examples.plan(np.arange(14), 7)]


@pytest.mark.parametrize("loss", [importance.dropout_divergence, importance.cross_entropy])
def test_gate_gradients_match_finite_differences(model, batches, loss):
    gradients, value = importance.gate_gradients(loss, model, batches[0], KEY, "float32"), jax.jit(loss)

    def nudged(kind, place, step):
        gates = unit_gates(model.arch)
        gates[kind][place] += step
        return float(value(gates, model, batches[0], KEY))

    assert len(gradients) == 7
    for kind, gradient in gradients.items():
        for layer, unit in enumerate(np.abs(gradient).argmax(axis=1)):
            slope = (nudged(kind, (layer, unit), 0.05) - nudged(kind, (layer, unit), -0.05)) / 0.1
            assert abs(slope) > 1e-4
            assert gradient[layer, unit] == pytest.approx(slope, rel=0.02), kind


def test_gates_of_one_leave_the_forward_pass_unchanged(model, batches):
    logits = jax.jit(seq2seq.logits)
    gated = logits(model, batches[0], Probe(gates=unit_gates(model.arch)))
    np.testing.assert_allclose(gated, logits(model, batches[0]), atol=1e-5)


def test_importance_is_the_normalised_mean_of_sizes_not_of_signed_gradients(model, batches):
    assert len(batches) > 1
    each = [importance.gate_gradients(importance.cross_entropy, model, b, KEY, "float32") for b in batches]
    for kind, values in importance.measure(model, batches, "float32", 0, importance.cross_entropy).items():
        raw = np.mean([np.abs(gradients[kind]) for gradients in each], axis=0)
        scores = (raw - raw.mean(axis=1)[:, None]) / raw.std(axis=1)[:, None]
        np.testing.assert_allclose(values, np.abs(np.tanh(scores)), atol=1e-4)


def test_the_seed_decides_the_dropout(model, batches):
    first, again, other = (
        importance.measure(model, batches, "float32", s)["encoder.hidden"] for s in (0, 0, 1)
    )
    assert (first == again).all()
    assert np.abs(first - other).mean() > 0.05


def test_equal_units_are_not_important():
    np.testing.assert_array_equal(importance.normalised(np.zeros((2, 3))), 0)


def test_importance_is_saved_and_damage_is_named(tmp_path):
    assert importance.load(tmp_path) is None
    importance.save({"encoder.heads": np.array([[0.25, 1]])}, tmp_path)
    np.testing.assert_array_equal(importance.load(tmp_path)["encoder.heads"], [[0.25, 1]])
    importance.save({"encoder.heads": np.array([[np.nan]])}, tmp_path)
    with pytest.raises(ModelError, match="between 0 and 1"):
        importance.load(tmp_path)
    (tmp_path / importance.FILE).write_bytes(b"cut")
    with pytest.raises(ModelError, match="damaged"):
        importance.load(tmp_path)
