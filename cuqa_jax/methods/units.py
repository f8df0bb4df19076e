"""Units for a plug-in's matrices, so that one learning rate suits every T5 and every site.

Activations differ a hundredfold between models and between sites. Training a matrix as a multiple of
its unit makes each site look like a typical feed-forward layer of t5-small, where the rate was tuned.
"""

import math

import numpy as np
from flax import nnx

from cuqa_jax.model import layers
from cuqa_jax.model.lora import Plugin
from cuqa_jax.model.t5 import T5, DecoderBlock

# The typical size of a site's inputs and outputs in t5-small.
_USUAL = (1.5, 25.0)
_USUAL_DOWN = (25.0, 430.0)


def _size(weight: nnx.Param) -> float:
    return max(float(np.sqrt(np.mean(np.square(np.asarray(weight[...])[:256], dtype=np.float32)))), 1e-6)


def _through(linear: layers.Linear, inputs: float) -> tuple[float, float]:
    return inputs, inputs * _size(linear.weight) * math.sqrt(linear.weight.shape[1])


def _site_sizes(block: DecoderBlock) -> dict[str, tuple[float, float]]:
    """The size of each site's inputs and outputs, estimated from the weights alone."""
    feed_forward = block.feed_forward
    normed, attended = _size(block.feed_forward_norm.scale), _size(block.attention_norm.scale)
    sizes = {
        "q": _through(block.attention.q, attended),
        "v": _through(block.attention.v, attended),
        "up": _through(feed_forward.up, normed),
    }
    hidden = sizes["up"][1]
    if feed_forward.linear is not None:
        sizes["linear"] = _through(feed_forward.linear, normed)
        hidden *= sizes["linear"][1]
    return sizes | {"down": _through(feed_forward.down, hidden)}


def units(model: T5, plugin: Plugin) -> Plugin:
    """A number for each of `plugin`'s matrices."""
    blocks: Plugin = []
    for block, sites in zip(model.decoder_blocks, plugin, strict=True):
        sizes = _site_sizes(block)
        blocks.append({})
        for site, matrices in sites.items():
            usual = _USUAL_DOWN if site == "down" else _USUAL
            unit = {"a": usual[0] / sizes[site][0], "b": sizes[site][1] / usual[1], "c": 1.0}
            blocks[-1][site] = {name: np.float32(unit[name]) for name in matrices}
    return blocks
