"""A frozen T5 with its tokenizer and identity."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import xxhash

from cuqa_jax.caches import keep_compiled_programs
from cuqa_jax.data.tokenizer import Tokenizer
from cuqa_jax.model import checkpoint, encoding
from cuqa_jax.model.t5 import T5


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    """The base model. `fingerprint` is a hash of the files that it was loaded from."""

    model: T5
    tokenizer: Tokenizer
    folder: Path
    fingerprint: str

    @classmethod
    def load(
        cls, name: str | os.PathLike[str], dtype: str = "auto", revision: str | None = None
    ) -> "Backbone":
        """Loads a folder or a hub model. `auto` is float32 on a CPU and bfloat16 elsewhere."""
        keep_compiled_programs()
        if dtype == "auto":
            dtype = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        folder = checkpoint.locate(os.fspath(name), revision)
        arch, weights = checkpoint.read(folder)
        tokenizer = Tokenizer.load(folder)
        digest = xxhash.xxh3_128(repr((dataclasses.astuple(arch), tokenizer.pieces)).encode())
        for key in sorted(weights):
            digest.update(np.ascontiguousarray(weights[key]).view(np.uint8).data)
        return cls(checkpoint.build(arch, weights, dtype), tokenizer, folder, digest.hexdigest())

    @functools.cached_property
    def embedding(self) -> np.ndarray:
        """The input embeddings: [vocabulary, d_model]."""
        return np.asarray(self.model.embedding[...], np.float32)

    def encode(self, texts: Sequence[str]) -> encoding.Encoded:
        return encoding.encode(self.model, self.tokenizer.encode(texts))
