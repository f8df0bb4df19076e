"""Models with real shapes and random weights, and work for them. Nothing is downloaded."""

import math
import zlib
from typing import Any

import jax
import numpy as np

from cuqa_jax import sharding
from cuqa_jax.config import PRESETS, Settings
from cuqa_jax.data.packing import Ragged
from cuqa_jax.methods import lessons, teaching
from cuqa_jax.model import forcing, lora, plugins
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.codes import fact_codes
from cuqa_jax.model.encoding import Encoded, EncodedBatch
from cuqa_jax.model.t5 import T5
from cuqa_jax.training import loop

LARGE = Architecture(d_model=1024, d_ff=4096, num_heads=16, num_layers=24, num_decoder_layers=24)
XXL = Architecture(
    d_model=4096,
    d_ff=10240,
    num_heads=64,
    num_layers=24,
    num_decoder_layers=24,
    feed_forward_proj="gated-gelu",
    scale_decoder_outputs=False,
    tied=False,
)


def random_model(arch: Architecture, dtype: str, layout: sharding.Layout) -> T5:
    """The same weights on every call and device, scaled as T5 initialises them."""

    def draw(name: str, shape: tuple[int, ...]) -> jax.Array:
        random = np.random.default_rng(zlib.crc32(name.encode()))
        spread = 1.0 if name == "shared.weight" else (shape[-1] * (arch.d_kv if ".q." in name else 1)) ** -0.5
        uniform = (random.random(shape, np.float32) - 0.5) * (math.sqrt(12) * spread)
        weight = np.ones(shape) if len(shape) == 1 else uniform
        return sharding.place(weight.astype(dtype, copy=False), layout.of_weight(name, shape))

    return T5(arch, draw)


def pairs(questions: Encoded, answers: list[list[int]]) -> forcing.Pairs:
    gates = np.ones((len(answers), plugins.GATE_COLUMNS), bool)
    return forcing.Pairs(questions, Ragged.of(answers), gates, fact_codes(list(map(str, answers))))


def step_batch(batch: forcing.Batch) -> loop.Batch:
    return loop.Batch(
        lessons.Rows(batch, batch.targets),
        lessons.Shared(np.int32(0)),
        PRESETS["paper"].training.learning_rate,
    )


def traced_step(arch: Architecture, settings: Settings, layout: sharding.Layout, dtype: str) -> Any:
    """The training step, traced from shapes alone: no weight of the base model is allocated."""

    def abstract(tree: Any, where: Any) -> Any:
        shapes = jax.eval_shape(lambda arrays: arrays, tree)
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), shapes)

    def weight(name: str, shape: tuple[int, ...]) -> Any:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=layout.of_weight(name, shape))

    rank, tokens = settings.plugin.rank, settings.training.batch_tokens
    program = teaching.program(settings, layout, tokens)
    block = {
        site: {name: jax.ShapeDtypeStruct(shape, np.float32) for name, shape in matrices.items()}
        for site, matrices in lora.shapes(arch, settings.plugin, rank).items()
    }
    plugin = [block] * arch.num_decoder_layers
    state = abstract((plugin, jax.eval_shape(program.optimizer.init, plugin)), layout.everywhere)
    constants = (plugins.scales_of([plugin], [1.0]), jax.tree.map(lambda _: 1.0, plugin))
    frozen = teaching.Frozen(T5(arch, weight), [], *abstract(constants, layout.everywhere))

    first, states = np.zeros(1, int), np.zeros((1, arch.d_model), np.float32)
    question = Encoded(np.ones(1), np.arange(2), arch.d_model, [EncodedBatch(first, first == 0, states)])
    rows, shared, rate = step_batch(
        next(pairs(question, [[1]]).batches(first, first, [tokens], program.row_multiple))
    )
    batch = loop.Batch(abstract(rows, layout.by_rows), *abstract((shared, rate), layout.everywhere))
    return loop.step.trace(program, *state, frozen, batch)
