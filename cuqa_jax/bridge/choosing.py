"""Runs the policy over many questions, in batches of one shape."""

from collections.abc import Sequence

import jax
import numpy as np

from cuqa_jax import sharding
from cuqa_jax.bridge.inputs import Inputs
from cuqa_jax.bridge.judging import Ids
from cuqa_jax.bridge.policy import Policy, Weights, Written

_write = jax.jit(Policy.__call__, static_argnums=0)


def write(policy: Policy, weights: Weights, inputs: Inputs, noise: np.ndarray, size: int) -> Written:
    """The policy's output for every question, on the host."""
    layout, total, results = sharding.Layout.of(weights.model), len(noise), []
    size += -size % layout.data_shards
    for start in range(0, total, size):
        rows = np.resize(np.arange(start, min(start + size, total)), size)
        results.append(_write(policy, weights, *layout.split((inputs.take(rows), noise[rows]))))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:total], *jax.device_get(results))


def noise_shape(inputs: Inputs, sequences: int) -> tuple[int, ...]:
    questions, count = inputs.present.shape
    return questions, sequences, count, count + 1


def without_ends(padded: Sequence[int]) -> Ids:
    return tuple(int(i) for i in padded if i < len(padded))
