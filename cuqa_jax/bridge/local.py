"""A frozen T5 on this machine as the LLM."""

import functools
import os

import jax
import numpy as np

from cuqa_jax import sharding
from cuqa_jax.bridge.llm import LLM
from cuqa_jax.data import packing
from cuqa_jax.errors import InputError
from cuqa_jax.model import decoding
from cuqa_jax.model.backbone import Backbone, precision
from cuqa_jax.model.t5 import T5

MAX_PROMPT_TOKENS = 8192

# Padding costs a CPU most, and compiling costs an accelerator most.
_CPU_WIDTHS = (64, 192, 256, 384, 512, 768, 1024, 1536, 2048, 4096, MAX_PROMPT_TOKENS)
_ACCELERATOR_WIDTHS = (256, 512, 1024, 2048, MAX_PROMPT_TOKENS)
_CPU_BATCH_TOKENS, _ACCELERATOR_BATCH_TOKENS = 2048, 32768


@functools.partial(jax.jit, static_argnames="steps")
def _reply(model: T5, ids: jax.Array, segments: jax.Array, steps: int) -> jax.Array:
    return decoding.greedy(
        model, None, model.encode(ids, segments), (segments >= 0).sum(axis=1), steps
    ).tokens


def _generate(backbone: Backbone, steps: int, prompts: list[str]) -> list[str]:
    tokens, layout = packing.Ragged.of(backbone.tokenizer.encode(prompts)), sharding.Layout.of(backbone.model)
    spans, queue = tokens.spans, np.argsort(-tokens.lengths, kind="stable").tolist()
    if (longest := spans[queue[0], 1]) > MAX_PROMPT_TOKENS:
        raise InputError(
            f"A prompt has {longest:,} tokens, and a local LLM takes {MAX_PROMPT_TOKENS:,}. "
            f"Split its passages, or use fewer candidates. It ends: {prompts[queue[0]][-100:]!r}"
        )
    on_cpu, eos, outputs = jax.default_backend() == "cpu", backbone.model.arch.eos_token_id, {}
    while queue:
        width = packing.bucket(spans[queue[0], 1], _CPU_WIDTHS if on_cpu else _ACCELERATOR_WIDTHS)
        size = (
            max((_CPU_BATCH_TOKENS if on_cpu else _ACCELERATOR_BATCH_TOKENS) // width, 1) * layout.data_shards
        )
        taken, queue = queue[:size], queue[size:]
        positions, items = packing.lay_out(packing.filled([[i] for i in taken], size, 1), spans, width)
        batch = _reply(backbone.model, *layout.split((tokens.ids[positions], items)), steps)
        for i, ids in zip(taken, sharding.fetch(batch).tolist(), strict=False):
            outputs[i] = ids[: ids.index(eos)] if eos in ids else ids
    return backbone.tokenizer.decode([outputs[i] for i in range(len(prompts))])


def local_llm(
    model: str | os.PathLike[str],
    *,
    answer_tokens: int = 32,
    budget: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    dtype: str = "auto",
    model_shards: int = 1,
) -> LLM:
    """Greedy replies from a T5, such as `google/flan-t5-base`, cached under a hash of its weights."""
    if answer_tokens < 1:
        raise InputError("answer_tokens must be at least 1.")
    backbone = Backbone.load(model, dtype, model_shards=model_shards)
    return LLM(
        functools.partial(_generate, backbone, answer_tokens),
        f"t5 {backbone.fingerprint} {precision(dtype)} {answer_tokens}",
        budget=budget,
        cache=cache,
        batch_size=64 if jax.default_backend() == "cpu" else 2048,
    )
