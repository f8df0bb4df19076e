"""The matmul work that a task needs, with no padding and no attention scores."""

from typing import NamedTuple

from cuqa_jax.model.architecture import Architecture


class Weights(NamedTuple):
    """How many weights a token meets: in the encoder, as the decoder's key and value, and as an output."""

    encoder: int
    cross: int
    decoder: int

    @classmethod
    def of(cls, arch: Architecture) -> "Weights":
        attention, feed_forward = arch.d_model * arch.d_attention, (2 + arch.gated) * arch.d_model * arch.d_ff
        decoder = arch.num_decoder_layers * (6 * attention + feed_forward) + arch.vocab_size * arch.d_model
        return cls(
            arch.num_layers * (4 * attention + feed_forward), arch.num_decoder_layers * 2 * attention, decoder
        )

    def forward(self, inputs: int, outputs: int) -> int:
        return 2 * (inputs * (self.encoder + self.cross) + outputs * self.decoder)

    def training_a_plugin(self, inputs: int, outputs: int, trainable: int) -> int:
        """With the encoder's states cached."""
        return 2 * inputs * self.cross + outputs * (4 * self.decoder + 6 * trainable)
