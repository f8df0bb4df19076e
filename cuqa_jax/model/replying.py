"""Greedy replies to long texts. Each is read once, so unlike a question's, its states stay on the device."""

import functools
from collections.abc import Sequence

import jax
import numpy as np

from cuqa_jax import sharding
from cuqa_jax.data import packing
from cuqa_jax.model import decoding, seq2seq
from cuqa_jax.model.t5 import T5


@functools.partial(jax.jit, static_argnames=("steps", "dtype"))
def _reply(model: T5, ids: jax.Array, segments: jax.Array, steps: int, dtype: str) -> jax.Array:
    model = seq2seq.in_precision(model, dtype)
    states, lengths = model.encode(ids, segments), (segments >= 0).sum(axis=1)
    return decoding.greedy(model, None, states, lengths, steps).tokens


def replies(
    model: T5,
    texts: Sequence[Sequence[int]],
    steps: int,
    dtype: str,
    widths: Sequence[int],
    batch_tokens: int,
) -> list[list[int]]:
    """Up to `steps` tokens for each text, without the end token. The last of `widths` must hold any text."""
    tokens, layout = packing.Ragged.of(texts), sharding.Layout.of(model)
    spans, end = tokens.spans, model.arch.eos_token_id
    queue, written = np.argsort(-spans[:, 1], kind="stable").tolist(), {}
    while queue:
        width = packing.bucket(spans[queue[0], 1], widths)
        size = max(batch_tokens // width, 1) * layout.data_shards
        taken, queue = queue[:size], queue[size:]
        positions, segments = packing.lay_out(packing.filled([[i] for i in taken], size, 1), spans, width)
        batch = _reply(model, *layout.split((tokens.ids[positions], segments)), steps, dtype)
        for i, ids in zip(taken, sharding.fetch(batch).tolist(), strict=False):
            written[i] = ids[: [*ids, end].index(end)]
    return [written[i] for i in range(len(texts))]
