"""A frozen T5 with its tokenizer and identity."""

import dataclasses
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import xxhash

from cuqa_jax import sharding
from cuqa_jax.caches import keep_compiled_programs
from cuqa_jax.config import DTYPES
from cuqa_jax.data.tokenizer import Tokenizer
from cuqa_jax.errors import InputError
from cuqa_jax.model import checkpoint, encoding
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.t5 import T5


def precision(dtype: str) -> str:
    """`auto` is float32 on a CPU and bfloat16 elsewhere."""
    if dtype not in DTYPES:
        raise InputError(f"dtype must be one of {', '.join(DTYPES)}, not {dtype!r}.")
    return dtype if dtype != "auto" else "float32" if jax.default_backend() == "cpu" else "bfloat16"


def _fingerprint(arch: Architecture, weights: checkpoint.Weights, tokenizer: Tokenizer) -> str:
    # Stores hold this value, so its recipe must never change.
    unseen_in_weights = [
        arch.num_heads,
        arch.relative_attention_max_distance,
        arch.layer_norm_epsilon,
        arch.decoder_start_token_id,
        arch.eos_token_id,
        arch.scale_decoder_outputs,
    ]
    digest = xxhash.xxh3_128(json.dumps([unseen_in_weights, tokenizer.pieces, sorted(weights)]).encode())
    for name in sorted(weights):
        digest.update(np.ascontiguousarray(weights[name]).view(np.uint8).data)
    return digest.hexdigest()


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    """The base model. `fingerprint` hashes what it computes, whatever the file format."""

    model: T5
    tokenizer: Tokenizer
    folder: Path
    fingerprint: str

    @classmethod
    def load(
        cls,
        name: str | os.PathLike[str],
        dtype: str = "auto",
        revision: str | None = None,
        model_shards: int = 1,
    ) -> "Backbone":
        """Loads a folder or a hub model."""
        keep_compiled_programs()
        dtype = precision(dtype)
        layout = sharding.Layout.over(model_shards=model_shards)
        folder = checkpoint.locate(os.fspath(name), revision)
        arch, weights = checkpoint.read(folder)
        tokenizer = Tokenizer.load(folder)
        fingerprint = _fingerprint(arch, weights, tokenizer)
        return cls(checkpoint.build(arch, weights, dtype, layout), tokenizer, folder, fingerprint)

    @property
    def dtype(self) -> str:
        return str(self.model.embedding.dtype)

    @functools.cached_property
    def embedding(self) -> np.ndarray:
        """The input embeddings: [vocabulary, d_model]."""
        return sharding.fetch(self.model.embedding.get_value()).astype(np.float32, copy=False)

    def encode(self, texts: Sequence[str]) -> encoding.Encoded:
        return encoding.encode(self.model, self.tokenizer.encode(texts))
