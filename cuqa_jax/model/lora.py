"""LoRA plug-ins for the decoder.

A plug-in holds, for each decoder block, the matrices of each adapted site. At a site,

    h = Wx + Σₖ σₖ(q) · sₖ · Bₖ(Aₖx + Cₖc + Dₖcₜ)

where σ is the gate (Eq. 11 of the CuQA paper), c is the matched fact's code, and cₜ is that code turned by
the token's place in the answer. Plain LoRA has neither C nor D.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cuqa_jax.config import PluginSettings
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.codes import CODE_SIZE, of_unit_length, turned
from cuqa_jax.model.layers import Adapt, Plugin, project
from cuqa_jax.model.probes import Probe
from cuqa_jax.model.t5 import T5, Plug

RANK_AXIS = {"a": 0, "b": 1, "c": 0, "d": 0}

_A_SPREAD = 0.02
_CODE_SPREAD = 20.0


def shapes(arch: Architecture, settings: PluginSettings, rank: int) -> dict[str, dict[str, tuple[int, int]]]:
    """The shape of each matrix in one block."""
    sizes: dict[str, tuple[int, int]] = {}
    if settings.placement != "qv":
        sizes |= dict.fromkeys(("up", "linear") if arch.gated else ("up",), (arch.d_model, arch.d_ff))
        sizes["down"] = (arch.d_ff, arch.d_model)
    if settings.placement != "feed_forward":
        sizes |= dict.fromkeys(("q", "v"), (arch.d_model, arch.d_attention))
    sites = {site: {"a": (rank, inputs), "b": (outputs, rank)} for site, (inputs, outputs) in sizes.items()}
    if settings.conditioned:
        sites["v" if settings.placement == "qv" else "up"] |= dict.fromkeys("cd", (rank, CODE_SIZE))
    return sites


def new_plugin(arch: Architecture, settings: PluginSettings, rank: int, seed: int) -> Plugin:
    """A plug-in that changes nothing yet, because B is zero."""
    random = np.random.default_rng(seed)
    spread = {"a": _A_SPREAD, "b": 0.0, "c": _CODE_SPREAD, "d": _CODE_SPREAD}
    return [
        {
            site: {
                name: spread[name] * random.standard_normal(shape, np.float32) for name, shape in m.items()
            }
            for site, m in shapes(arch, settings, rank).items()
        }
        for _ in range(arch.num_decoder_layers)
    ]


def rank_of(plugin: Plugin) -> int:
    return next(iter(plugin[0].values()))["a"].shape[0]


def join(plugins: Sequence[Plugin], concatenate: Any = jnp.concatenate) -> Plugin:
    """One plug-in that is the sum of several, side by side along the rank."""
    return jax.tree.map_with_path(lambda path, *parts: concatenate(parts, RANK_AXIS[path[-1].key]), *plugins)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class BlockAdapter:
    """One block's matrices with a batch's gates: a `layers.Adapt`."""

    sites: dict[str, dict[str, jax.Array]]
    scale: jax.Array  # [batch, length, rank]: s where the gate is open, else 0
    codes: jax.Array  # [batch, length, CODE_SIZE], of unit length
    turned_codes: jax.Array
    probe: Probe

    def __call__(self, site: str, inputs: jax.Array, outputs: jax.Array) -> jax.Array:
        if site not in self.sites:
            return outputs
        matrices = self.sites[site]
        hidden = project(self.probe.drop(site, inputs), matrices["a"])
        if "c" in matrices:
            hidden += project(self.codes, matrices["c"]) + project(self.turned_codes, matrices["d"])
        return outputs + project(hidden * self.scale, matrices["b"])


class Bank(NamedTuple):
    """Several phases' plug-ins, joined so that one batch can mix them.

    `scales[phase, column]` is the phase's s on its own rank columns, and 0 on the others.
    """

    plugin: Plugin
    scales: Any

    @property
    def extra_blocks(self) -> int:
        return 0

    @classmethod
    def padded(cls, plugins: Sequence[Plugin], scales: np.ndarray) -> "Bank":
        """Pads several plug-ins' joint rank to a power of two, so that few shapes compile."""
        rank = scales.shape[1]
        spare = (1 << (rank - 1).bit_length()) - rank if len(plugins) > 1 else 0

        def concatenate(parts: Sequence[np.ndarray], axis: int) -> np.ndarray:
            padding = np.zeros_like(parts[0], shape=np.where(np.arange(2) == axis, spare, parts[0].shape))
            return np.concatenate([*parts, padding], axis)

        return cls(join(plugins, concatenate), np.pad(scales, ((0, 0), (0, spare))))

    def opened(self, model: T5, gates: jax.Array, codes: jax.Array, probe: Probe) -> Plug:
        """`gates` is [batch, length, phases] and `codes` is [batch, length, CODE_SIZE]."""
        scale, codes = (
            jnp.dot(gates.astype(jnp.float32), self.scales, precision="highest"),
            of_unit_length(codes),
        )
        blocks = jax.tree.map(lambda matrix: matrix.astype(model.embedding.dtype), self.plugin)

        def adapters(places: jax.Array) -> dict[int, Adapt]:
            own = turned(codes, places)
            return {
                i: BlockAdapter(sites, scale, codes, own, probe.in_block("lora", i))
                for i, sites in enumerate(blocks)
            }

        return Plug(adapters)
