"""T5 v1.0, v1.1 and Flan-T5 over packed batches. Plug-ins are an argument of the decoder."""

import jax
import jax.numpy as jnp
from flax import nnx

from cuqa_jax.model import layers
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.layers import KeyValues, WeightSource
from cuqa_jax.model.lora import BlockAdapter


class EncoderBlock(nnx.Module):
    def __init__(self, arch: Architecture, source: WeightSource, name: str) -> None:
        self.attention_norm = layers.Norm(arch, source, f"{name}.layer.0.layer_norm")
        self.attention = layers.Attention(arch, source, f"{name}.layer.0.SelfAttention")
        self.feed_forward_norm = layers.Norm(arch, source, f"{name}.layer.1.layer_norm")
        self.feed_forward = layers.FeedForward(arch, source, f"{name}.layer.1.DenseReluDense")

    @jax.jit  # traced once for all blocks
    def __call__(self, x: jax.Array, bias: jax.Array) -> jax.Array:
        normed = self.attention_norm(x)
        x += self.attention(normed, self.attention.key_values(normed), bias)
        return x + self.feed_forward(self.feed_forward_norm(x))


class DecoderBlock(nnx.Module):
    def __init__(self, arch: Architecture, source: WeightSource, name: str) -> None:
        self.attention_norm = layers.Norm(arch, source, f"{name}.layer.0.layer_norm")
        self.attention = layers.Attention(arch, source, f"{name}.layer.0.SelfAttention")
        self.cross_attention_norm = layers.Norm(arch, source, f"{name}.layer.1.layer_norm")
        self.cross_attention = layers.Attention(arch, source, f"{name}.layer.1.EncDecAttention")
        self.feed_forward_norm = layers.Norm(arch, source, f"{name}.layer.2.layer_norm")
        self.feed_forward = layers.FeedForward(arch, source, f"{name}.layer.2.DenseReluDense")

    @jax.jit  # traced once for all blocks
    def __call__(
        self,
        x: jax.Array,
        bias: jax.Array,
        question: KeyValues,
        question_bias: jax.Array,
        adapter: BlockAdapter | None,
        cache: KeyValues | None = None,
        step: jax.Array | int = 0,
    ) -> tuple[jax.Array, KeyValues]:
        """With a `cache`, `x` holds the one token at `step`."""
        adapt = adapter or layers.unadapted
        normed = self.attention_norm(x)
        past = self.attention.key_values(normed, adapt)
        if cache is not None:
            past = jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, step, 2), cache, past
            )
        x += self.attention(normed, past, bias, adapt)
        x += self.cross_attention(self.cross_attention_norm(x), question, question_bias)
        return x + self.feed_forward(self.feed_forward_norm(x), adapt), past


class T5(nnx.Module):
    """Tokens attend only to tokens with the same segment number; padding has -1."""

    def __init__(self, arch: Architecture, source: WeightSource) -> None:
        self.arch = arch
        table = (arch.vocab_size, arch.d_model)
        self.embedding = nnx.Param(source("shared.weight", table))
        self.head = None if arch.tied else nnx.Param(source("lm_head.weight", table))
        self.encoder_bias = layers.PositionBias(arch, source, "encoder")
        self.encoder_blocks = nnx.List(
            [EncoderBlock(arch, source, f"encoder.block.{i}") for i in range(arch.num_layers)]
        )
        self.encoder_norm = layers.Norm(arch, source, "encoder.final_layer_norm")
        self.decoder_bias = layers.PositionBias(arch, source, "decoder")
        self.decoder_blocks = nnx.List(
            [DecoderBlock(arch, source, f"decoder.block.{i}") for i in range(arch.num_decoder_layers)]
        )
        self.decoder_norm = layers.Norm(arch, source, "decoder.final_layer_norm")

    def embed(self, ids: jax.Array) -> jax.Array:
        return self.embedding[...][ids].astype(jnp.float32)

    def encode(self, ids: jax.Array, segments: jax.Array) -> jax.Array:
        """[batch, length] to [batch, length, d_model]."""
        bias = self.encoder_bias(ids.shape[1]) + layers.segment_mask(segments, segments)
        x = self.embed(ids)
        for block in self.encoder_blocks:
            x = block(x, bias)
        return self.encoder_norm(x)

    def decode(
        self,
        ids: jax.Array,
        segments: jax.Array,
        states: jax.Array,
        state_segments: jax.Array,
        adapters: list[BlockAdapter] | None = None,
        rematerialize: bool = False,
    ) -> jax.Array:
        """The decoder's last states for whole sequences `ids`, given the encoder's `states`.

        With `rematerialize`, a backward pass computes each block again instead of keeping its insides.
        """
        bias = self.decoder_bias(ids.shape[1]) + layers.segment_mask(segments, segments)
        question_bias = layers.segment_mask(segments, state_segments)

        def run(block: DecoderBlock, x: jax.Array, adapter: BlockAdapter | None) -> jax.Array:
            return block(x, bias, block.cross_attention.key_values(states), question_bias, adapter)[0]

        x = self.embed(ids)
        for i, block in enumerate(self.decoder_blocks):
            x = (jax.checkpoint(run) if rematerialize else run)(block, x, adapters[i] if adapters else None)
        return x

    def logits(self, x: jax.Array, vocabulary: jax.Array | None = None) -> jax.Array:
        """Scores of all tokens, or of those in `vocabulary`, from the decoder's last states."""
        x = self.decoder_norm(x)
        if self.arch.scale_decoder_outputs:
            x *= self.arch.d_model**-0.5
        head = (self.embedding if self.head is None else self.head)[...]
        return layers.project(x, head if vocabulary is None else head[vocabulary])
