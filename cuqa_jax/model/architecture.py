"""The shape of a T5."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from cuqa_jax.errors import ModelError

_FEED_FORWARDS = ("relu", "gated-gelu")


@dataclasses.dataclass(frozen=True)
class Architecture:
    """Sizes, named as in transformers' config. v1.0 is `relu`; v1.1 and Flan-T5 are `gated-gelu`."""

    vocab_size: int = 32128
    d_model: int = 512
    d_kv: int = 64
    d_ff: int = 2048
    num_heads: int = 8
    num_layers: int = 6
    num_decoder_layers: int = 6
    feed_forward_proj: str = "relu"
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128
    layer_norm_epsilon: float = 1e-6
    decoder_start_token_id: int = 0
    eos_token_id: int = 1
    scale_decoder_outputs: bool = True
    tied: bool = True

    @classmethod
    def from_config(cls, config: Mapping[str, Any], *, tied: bool) -> "Architecture":
        """Reads a `config.json`. Its `tie_word_embeddings` is unreliable, so the weights decide `tied`."""
        if config.get("model_type", "t5") != "t5":
            raise ModelError(f"The model is of type {config['model_type']!r}; only T5 is supported.")
        defaults = {
            "num_decoder_layers": config.get("num_layers", cls.num_layers),
            "scale_decoder_outputs": config.get("tie_word_embeddings", True),
        }
        given = {f.name: config[f.name] for f in dataclasses.fields(cls) if config.get(f.name) is not None}
        architecture = dataclasses.replace(cls(**defaults | given), tied=tied)
        if architecture.feed_forward_proj not in _FEED_FORWARDS:
            raise ModelError(
                f"feed_forward_proj is {architecture.feed_forward_proj!r}; supported: {_FEED_FORWARDS}."
            )
        return architecture

    @property
    def gated(self) -> bool:
        return self.feed_forward_proj == "gated-gelu"

    @property
    def d_attention(self) -> int:
        return self.num_heads * self.d_kv
