"""Dropout, virtual gates and a shorter way for gradients: what training adds to the forward pass."""

import dataclasses
import math
import zlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cuqa_jax.model.architecture import Architecture

# For each kind of unit, such as `decoder.cross_heads`, a [layers, units] array.
Units = dict[str, Any]


def unit_gates(arch: Architecture) -> Units:
    """A gate of 1 on each attention head, and on each feed-forward layer's hidden and output neurons."""
    sizes = {"heads": arch.num_heads, "hidden": arch.d_ff, "output": arch.d_model}
    encoder = {f"encoder.{kind}": (arch.num_layers, size) for kind, size in sizes.items()}
    sizes["cross_heads"] = arch.num_heads
    decoder = {f"decoder.{kind}": (arch.num_decoder_layers, size) for kind, size in sizes.items()}
    return {name: np.ones(shape, np.float32) for name, shape in (encoder | decoder).items()}


def _folded(key: jax.Array, site: str) -> jax.Array:
    return jax.random.fold_in(key, zlib.crc32(site.encode()) >> 1)


def _bits(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """MurmurHash3's mix of each place. On a CPU, `jax.random` would cost more than the layers themselves."""
    step, offset = jax.random.bits(key, (2,), jnp.uint32)
    x = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) * (step | 1) + offset
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    return (x ^ x >> 13) * np.uint32(0xC2B2AE35)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Probe:
    """Drops a share `dropout` of the activations if it has a `key`, and multiplies units by their `gates`.

    With `bypass`, gradients go around the decoder's attention layers, along the residual stream alone.
    """

    key: jax.Array | None = None
    dropout: float = dataclasses.field(default=0.0, metadata={"static": True})
    gates: Units = dataclasses.field(default_factory=dict)
    bypass: bool = dataclasses.field(default=False, metadata={"static": True})

    def in_block(self, stack: str, number: int) -> "Probe":
        """The probe for one block, whose gates are named by kind alone."""
        gates = {
            name.partition(".")[2]: gate[number]
            for name, gate in self.gates.items()
            if name.startswith(stack)
        }
        key = None if self.key is None else _folded(self.key, f"{stack}.{number}")
        return dataclasses.replace(self, key=key, gates=gates)

    def into_attention(self, x: jax.Array) -> jax.Array:
        return jax.lax.stop_gradient(x) if self.bypass else x

    def drop(self, site: str, x: jax.Array) -> jax.Array:
        if self.key is None or not self.dropout:
            return x
        kept = _bits(_folded(self.key, site), x.shape) >= np.uint32(self.dropout * 2**32)
        return jnp.where(kept, x / (1 - self.dropout), 0)

    def gate(self, kind: str, x: jax.Array, axis: int = -1) -> jax.Array:
        if kind not in self.gates:
            return x
        return x * self.gates[kind].reshape(-1, *[1] * (-1 - axis))


NO_PROBE = Probe()
