"""DGA's contrastive term, which pushes what the model knows apart from its general knowledge alone."""

import dataclasses

import jax
import jax.numpy as jnp

from cuqa_jax.model import layers, seq2seq
from cuqa_jax.model.probes import Probe, Units
from cuqa_jax.model.t5 import T5
from cuqa_jax.training import supervised


def contrastive_losses(
    anchors: jax.Array, positives: jax.Array, negatives: jax.Array, real: jax.Array, temperature: float
) -> jax.Array:
    """Each anchor's InfoNCE loss, by cosine, against its own positive and all negatives.

    Args:
        anchors: [rows, width], like `positives` and `negatives`.
        real: [rows], false for padding.
    """
    anchors, positives, negatives = (
        x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-12)
        for x in (anchors, positives, negatives)
    )
    own = jnp.sum(anchors * positives, axis=-1, keepdims=True)
    others = jnp.where(real, layers.project(anchors, negatives), layers.MASKED)
    return -jax.nn.log_softmax(jnp.concatenate([own, others], axis=1) / temperature)[:, 0] * real


@dataclasses.dataclass(frozen=True)
class Contrasted:
    """`likelihood` plus the contrastive term: a `loop.Loss` over `Windows` whose frozen part is importance.

    Anchor and positive are two dropout passes of the encoder, and the negatives have their gates set to
    the importance.
    """

    likelihood: supervised.Likelihood
    weight: float
    temperature: float

    def __call__(
        self, model: T5, importance: Units, batch: seq2seq.Batch, shared: supervised.Shared
    ) -> tuple[jax.Array, supervised.Scored]:
        inner, computing = self.likelihood, seq2seq.in_precision(model, self.likelihood.dtype)

        def pooled(key: jax.Array, gates: Units) -> jax.Array:
            probe = Probe(key, inner.dropout, gates)
            return computing.encode(batch.inputs, batch.input_segments, probe, inner.rematerialize).mean(1)

        keys = jax.random.split(supervised.dropout_key(shared.seed, batch.segments), 3)
        gates = jax.tree.map(lambda x: jnp.stack([jnp.ones_like(x), jnp.ones_like(x), x]), importance)
        anchors, positives, negatives = jax.vmap(pooled)(keys, gates)
        losses = contrastive_losses(
            anchors, positives, negatives, batch.segments[:, 0] >= 0, self.temperature
        )
        windows = shared.tokens / batch.targets.shape[1]
        loss, scored = inner(model, None, batch, shared)
        return loss + self.weight * losses.sum() / windows, scored
