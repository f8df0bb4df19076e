"""Our side of the accelerator benchmark, on one device: python -m cuqa_jax.bench.large_ours"""

import dataclasses
import json
from typing import Any

import jax
import numpy as np

from cuqa_jax.bench import synthetic, workload
from cuqa_jax.bench.flops import Weights
from cuqa_jax.caches import keep_compiled_programs
from cuqa_jax.config import PRESETS
from cuqa_jax.methods import teaching
from cuqa_jax.model import decoding, encoding, generating, lora, plugins
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.t5 import T5
from cuqa_jax.sharding import Layout
from cuqa_jax.training import loop

_PAPER = PRESETS["paper"]
_TOLERANCES = {"float32": 1e-3, "bfloat16": 0.2}
_SQUARE = 4096


def _logits(model: T5) -> np.ndarray:
    def forward(model: T5, question: jax.Array, answer: jax.Array) -> jax.Array:
        return model.logits(
            model.decode(answer, answer * 0, model.encode(question, question * 0), question * 0)
        )

    return np.asarray(jax.jit(forward)(model, *(np.array(workload.sequences(2, n)) for n in (16, 5))))


def _agreement(arch: Architecture, layout: Layout) -> dict[str, Any]:
    """The largest difference from the CPU's float32 logits."""
    expected = _logits(synthetic.random_model(arch, "float32", Layout.over(jax.devices("cpu")[:1])))
    gaps = {
        d: float(np.abs(_logits(synthetic.random_model(arch, d, layout)) - expected).max())
        for d in _TOLERANCES
    }
    return gaps | {"ok": all(gaps[dtype] <= most for dtype, most in _TOLERANCES.items())}


def _peak_flops(dtype: str, layout: Layout) -> float:
    square, multiply = layout.replicate(np.ones((_SQUARE, _SQUARE), dtype)), jax.jit(lambda x: x @ x)
    return (
        2
        * _SQUARE**3
        * workload.per_second(lambda: len(jax.block_until_ready([multiply(square) for _ in range(8)])))
    )


def measure(arch: Architecture = synthetic.LARGE) -> dict[str, Any]:
    keep_compiled_programs()
    device = jax.local_devices()[0]
    layout, on_accelerator = Layout.over([device]), device.platform != "cpu"
    dtype = "bfloat16" if on_accelerator else "float32"
    agreement = _agreement(arch, layout)
    model, count = (
        synthetic.random_model(arch, dtype, layout),
        workload.BATCH_ROWS * workload.scale(on_accelerator),
    )
    questions, rows = workload.sequences(count, workload.QUESTION_TOKENS), np.arange(count)
    pairs = synthetic.pairs(
        encoding.encode(model, questions), workload.sequences(count, workload.ANSWER_TOKENS)
    )

    tokens = 32 * -(
        -workload.BATCH_ROWS // (32 // workload.ANSWER_TOKENS)
    )  # whole packed rows for 64 answers
    program = teaching.program(_PAPER, layout, tokens)
    fresh = lora.new_plugin(arch, _PAPER.plugin, _PAPER.plugin.rank, 0)
    scales, ones = layout.replicate(
        (plugins.scales_of([fresh], [_PAPER.plugin.alpha]), jax.tree.map(lambda _: np.float32(1), fresh))
    )
    frozen = teaching.Frozen(model, [], scales, ones)
    state = loop.start(program, fresh)
    losses: list[float] = []

    def train() -> int:
        nonlocal state
        batches = map(synthetic.step_batch, pairs.batches(rows, rows, [tokens]))
        state, round_losses, _ = loop.run_round(program, state, frozen, batches)
        losses.extend(round_losses)
        return count

    def answer() -> int:
        plugged = decoding.Plugged(lora.Bank(state[0], scales), pairs.gates, pairs.codes)
        settings = dataclasses.replace(
            _PAPER.decoding, answer_tokens=workload.ANSWER_TOKENS, repetition_penalty=1.0
        )
        return len(
            generating.generate(model, encoding.encode(model, questions).of_each(rows), settings, plugged)
        )

    trainable = sum(matrix.size for matrix in jax.tree.leaves(fresh))
    # Answering is timed first, while random weights still keep every answer at its full length.
    answers_per_second, rows_per_second = workload.per_second(answer), workload.per_second(train)
    row_flops = Weights.of(arch).training_a_plugin(
        workload.QUESTION_TOKENS, workload.ANSWER_TOKENS, trainable
    )
    peak_bytes = (device.memory_stats() or {}).get("peak_bytes_in_use")
    return {
        "device": device.device_kind,
        "dtype": dtype,
        "agreement_with_cpu": agreement,
        "trainable_parameters": trainable,
        "first_and_last_loss": [round(losses[0], 3), round(losses[-1], 3)],
        "training_rows_per_second": rows_per_second,
        "answers_per_second": answers_per_second,
        "share_of_matmul_peak": round(rows_per_second * row_flops / _peak_flops(dtype, layout), 2),
        "device_peak_gb": peak_bytes and round(peak_bytes / 1e9, 2),
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
