"""LoRA plug-ins for the decoder, and the gate that opens them for each question.

A plug-in is a list with one dict for each decoder block, from site to matrices. At a site,

    h = Wx + Σₖ σₖ(q) · s · Bₖ(Aₖx + Cₖc)

where σ is the gate (Eq. 11 of the CuQA paper) and c is the matched fact's code. Plain LoRA has no C.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.layers import project

Plugin = list[dict[str, dict[str, jax.Array]]]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class BlockAdapter:
    """One block's matrices with a batch's gates: a `layers.Adapt`."""

    sites: dict[str, dict[str, jax.Array]]
    scale: jax.Array  # [batch, length, rank]: s where the gate is open, else 0
    codes: jax.Array  # [batch, length, code size]
    dropout_key: jax.Array | None = None
    dropout: float = dataclasses.field(default=0.0, metadata={"static": True})

    def __call__(self, site: str, inputs: jax.Array, outputs: jax.Array) -> jax.Array:
        if site not in self.sites:
            return outputs
        matrices = self.sites[site]
        hidden = project(inputs, matrices["a"])
        if "c" in matrices:
            hidden += project(self.codes, matrices["c"])
        return outputs + project(hidden * self.scale, matrices["b"])
