"""A frozen T5 on this machine as the LLM."""

import functools
import os

import jax

from cuqa_jax.bridge.llm import LLM
from cuqa_jax.errors import InputError
from cuqa_jax.model import replying
from cuqa_jax.model.backbone import Backbone, precision

MAX_PROMPT_TOKENS = 8192

# Padding costs a CPU most, and compiling costs an accelerator most.
_CPU_WIDTHS = (64, 192, 256, 384, 512, 768, 1024, 1536, 2048, 4096, MAX_PROMPT_TOKENS)
_ACCELERATOR_WIDTHS = (256, 512, 1024, 2048, MAX_PROMPT_TOKENS)
_CPU_BATCH_TOKENS, _ACCELERATOR_BATCH_TOKENS = 2048, 32768


def _generate(backbone: Backbone, steps: int, prompts: list[str]) -> list[str]:
    tokens = backbone.tokenizer.encode(prompts)
    longest, prompt = max(zip(map(len, tokens), prompts, strict=True))
    if longest > MAX_PROMPT_TOKENS:
        raise InputError(
            f"A prompt has {longest:,} tokens, and a local LLM takes {MAX_PROMPT_TOKENS:,}. "
            f"Split its passages, or use fewer candidates. It ends: {prompt[-100:]!r}"
        )
    on_cpu = jax.default_backend() == "cpu"
    shapes = (_CPU_WIDTHS, _CPU_BATCH_TOKENS) if on_cpu else (_ACCELERATOR_WIDTHS, _ACCELERATOR_BATCH_TOKENS)
    return backbone.tokenizer.decode(replying.replies(backbone.model, tokens, steps, backbone.dtype, *shapes))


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
