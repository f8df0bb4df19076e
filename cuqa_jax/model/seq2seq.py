"""Runs encoder and decoder together over packed text-to-text examples, for training the whole model."""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import numpy as np

from cuqa_jax.data import packing
from cuqa_jax.model.layers import AnyArray
from cuqa_jax.model.probes import NO_PROBE, Probe
from cuqa_jax.model.t5 import T5

_LEAST_INPUT_WIDTH = 96
# Inputs cost most, so targets get spare room and seldom close a row first.
_TARGET_ROOM = 1.1
_FILL = 0.92


class Batch(NamedTuple):
    """Packed examples: [rows, width] each. A segment is the example's number, or -1 for padding."""

    inputs: AnyArray
    input_segments: AnyArray
    targets: AnyArray
    segments: AnyArray


@dataclasses.dataclass(frozen=True)
class Examples:
    """Input i has target i. Both end with the end token."""

    inputs: packing.Ragged
    targets: packing.Ragged

    def __len__(self) -> int:
        return len(self.inputs)

    @functools.cached_property
    def _spans(self) -> tuple[np.ndarray, np.ndarray]:
        return self.inputs.spans, self.targets.spans

    @functools.cached_property
    def widths(self) -> tuple[int, int]:
        """One shape that holds any example, with its sides in the examples' own ratio."""
        inputs, targets = self.inputs.lengths, self.targets.lengths
        input_width = 32 * math.ceil(max(inputs.max(), _LEAST_INPUT_WIDTH) / 32)
        in_ratio = _TARGET_ROOM * input_width * targets.mean() / inputs.mean()
        return input_width, 8 * math.ceil(max(targets.max(), min(in_ratio, input_width)) / 8)

    def plan(self, order: np.ndarray, size: int, multiple: int = 1) -> list[packing.Bins]:
        """Splits the examples in `order` into batches of one shape, of about `size` examples each."""
        lengths = np.stack([spans[:, 1] for spans in self._spans], axis=1)
        rows = max(1, round(min(size, len(self)) * (lengths.mean(axis=0) / self.widths).max() / _FILL))
        batches = packing.pack_batches(lengths[order], [self.widths], [rows * self.widths[0]], multiple)
        return [[order[members].tolist() for members in bins] for bins, _ in batches]

    def batch(self, bins: packing.Bins) -> Batch:
        (inputs, input_segments), (targets, segments) = (
            packing.lay_out(bins, spans, width) for spans, width in zip(self._spans, self.widths, strict=True)
        )
        return Batch(self.inputs.ids[inputs], input_segments, self.targets.ids[targets], segments)


def in_precision(model: T5, dtype: str) -> T5:
    """The model to compute with. Its float32 original is the one that is trained."""
    return jax.tree.map(lambda weight: weight.astype(dtype), model)


def logits(model: T5, batch: Batch, probe: Probe = NO_PROBE, rematerialize: bool = False) -> jax.Array:
    """[rows, width, vocabulary] scores for the batch's targets."""
    states = model.encode(batch.inputs, batch.input_segments, probe, rematerialize)
    inputs = model.shifted(batch.targets, batch.segments)
    last = model.decode(
        inputs, batch.segments, states, batch.input_segments, probe=probe, rematerialize=rematerialize
    )
    return model.logits(last, probe=probe)
