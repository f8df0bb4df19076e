import dataclasses

import pytest

from cuqa_jax.bench import large_ours, synthetic, workload
from cuqa_jax.config import PRESETS
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.sharding import Layout


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("preset", PRESETS)
def test_the_training_step_lowers_for_accelerators(platform, preset):
    settings = PRESETS[preset].override(
        {"plugin.rank": 64, "training.batch_tokens": 256, "training.accumulation": 2}
    )
    arch = dataclasses.replace(synthetic.XXL, num_layers=1, num_decoder_layers=2)
    text = (
        synthetic.traced_step(arch, settings, Layout.over(), "bfloat16")
        .lower(lowering_platforms=(platform,))
        .as_text()
    )
    matmuls = [line for line in text.splitlines() if "dot_general" in line and "10240" in line]
    assert matmuls
    assert all("bf16" in line for line in matmuls)
    assert "callback" not in text  # nothing in a step waits for the host
    assert "tensor<10240x64xf32>" in text.partition("->")[0]  # the plug-in itself stays float32


def test_the_accelerator_check_trains_and_answers(monkeypatch):
    monkeypatch.setattr(workload, "_SECONDS", 0.2)
    monkeypatch.setattr(large_ours, "_SQUARE", 256)
    result = large_ours.measure(
        Architecture(d_model=32, d_kv=16, num_heads=2, d_ff=64, num_layers=1, num_decoder_layers=1)
    )
    first, last = result["first_and_last_loss"]
    assert last < first
    assert result["agreement_with_cpu"]["ok"]
    assert result["answers_per_second"] > 0
