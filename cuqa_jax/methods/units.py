"""Units for a plug-in's matrices, so that one learning rate suits every T5 and every site.

Activations differ a hundredfold between models and between sites. Training a matrix as a multiple of
its unit makes each site look like a typical feed-forward layer of t5-small, where the rate was tuned.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from cuqa_jax.model import k_adapter, layers
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.layers import Plugin
from cuqa_jax.model.t5 import T5, DecoderBlock

# The typical size of a site's inputs and outputs in t5-small, and the number of its inputs.
_USUAL = (1.5, 25.0, 512)
_USUAL_DOWN = (25.0, 430.0, 2048)
# The turned code tells every token apart, whatever the wording, so it should outweigh the other inputs.
_D_UNIT = 6.0


@jax.jit
def _sizes(block: DecoderBlock) -> DecoderBlock:
    """The block with each weight replaced by its root mean square."""
    return jax.tree.map(
        lambda w: jnp.maximum(jnp.sqrt(jnp.mean(jnp.square(w.astype(jnp.float32)))), 1e-6), block
    )


def _site_sizes(arch: Architecture, block: DecoderBlock) -> dict[str, tuple[float, float]]:
    """The size of each site's inputs and outputs, estimated from the weights alone."""

    def through(linear: layers.Linear, inputs: float, width: int) -> tuple[float, float]:
        return inputs, inputs * float(linear.weight.get_value()) * math.sqrt(width)

    block = _sizes(block)
    feed_forward = block.feed_forward
    normed, attended = (float(n.scale.get_value()) for n in (block.feed_forward_norm, block.attention_norm))
    sizes = {
        "q": through(block.attention.q, attended, arch.d_model),
        "v": through(block.attention.v, attended, arch.d_model),
        "up": through(feed_forward.up, normed, arch.d_model),
    }
    hidden = sizes["up"][1]
    if feed_forward.linear is not None:
        sizes["linear"] = through(feed_forward.linear, normed, arch.d_model)
        hidden *= sizes["linear"][1]
    return sizes | {"down": through(feed_forward.down, hidden, arch.d_ff)}


def units(model: T5, plugin: Plugin) -> Plugin:
    """A number for each of `plugin`'s matrices."""
    if k_adapter.is_one(plugin):  # it normalises what it reads and scales what it writes
        return jax.tree.map(lambda _: np.float32(1), plugin)
    blocks: Plugin = []
    for block, sites in zip(model.decoder_blocks, plugin, strict=True):
        sizes = _site_sizes(model.arch, block)
        blocks.append({})
        for site, matrices in sites.items():
            usual = _USUAL_DOWN if site == "down" else _USUAL
            narrower = usual[2] / matrices["a"].shape[1]
            unit = {
                "a": narrower * usual[0] / sizes[site][0],
                "b": sizes[site][1] / usual[1],
                "c": 1.0,
                "d": _D_UNIT,
            }
            blocks[-1][site] = {name: np.float32(unit[name]) for name in matrices}
    return blocks
