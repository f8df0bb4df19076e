"""LoRA plug-ins for the decoder, and the gate that opens them for each question.

A plug-in holds, for each decoder block, the matrices of each adapted site. At a site,

    h = Wx + Σₖ σₖ(q) · sₖ · Bₖ(Aₖx + Cₖc)

where σ is the gate (Eq. 11 of the CuQA paper) and c is the matched fact's code. Plain LoRA has no C.
"""

import dataclasses
import hashlib
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cuqa_jax.config import PluginSettings
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.layers import project

Sites = dict[str, dict[str, Any]]
Plugin = list[Sites]

CODE_SIZE = 512
RANK_AXIS = {"a": 0, "b": 1, "c": 0}

_A_SPREAD = 0.02
_C_SPREAD = 20.0
_GATE_COLUMNS = 16


def fact_codes(names: Sequence[str]) -> np.ndarray:
    """A fixed pattern of signs for each name: [names, CODE_SIZE].

    Codes are nearly orthogonal, so a plug-in can tell apart facts whose questions the encoder cannot.
    Saved plug-ins were trained on these exact patterns.
    """
    digests = b"".join(hashlib.shake_256(name.encode()).digest(CODE_SIZE // 8) for name in names)
    bits = np.unpackbits(np.frombuffer(digests, np.uint8)).view(np.int8)
    return bits.reshape(len(names), CODE_SIZE) * 2 - 1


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
        sites["v" if settings.placement == "qv" else "up"]["c"] = (rank, CODE_SIZE)
    return sites


def new_plugin(arch: Architecture, settings: PluginSettings, rank: int, seed: int) -> Plugin:
    """A plug-in that changes nothing yet, because B is zero."""
    random = np.random.default_rng(seed)
    spread = {"a": _A_SPREAD, "b": 0.0, "c": _C_SPREAD}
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

    sites: Sites
    scale: jax.Array  # [batch, length, rank]: s where the gate is open, else 0
    codes: jax.Array  # [batch, length, CODE_SIZE], of unit length
    dropout_key: jax.Array | None
    dropout: float = dataclasses.field(metadata={"static": True})

    def __call__(self, site: str, inputs: jax.Array, outputs: jax.Array) -> jax.Array:
        if site not in self.sites:
            return outputs
        if self.dropout_key is not None:
            key = jax.random.fold_in(self.dropout_key, zlib.crc32(site.encode()) >> 1)
            inputs *= jax.random.bernoulli(key, 1 - self.dropout, inputs.shape) / (1 - self.dropout)
        matrices = self.sites[site]
        hidden = project(inputs, matrices["a"])
        if "c" in matrices:
            hidden += project(self.codes, matrices["c"])
        return outputs + project(hidden * self.scale, matrices["b"])


class Bank(NamedTuple):
    """Several phases' plug-ins, joined so that one batch can mix them.

    `scales[phase, column]` is the phase's s on its own rank columns, and 0 on the others.
    """

    plugin: Plugin
    scales: Any

    @staticmethod
    def scales_of(ranks: Sequence[int], alphas: Sequence[float]) -> np.ndarray:
        rows = -(-len(ranks) // _GATE_COLUMNS) * _GATE_COLUMNS
        own_columns = np.repeat(np.eye(rows, len(ranks)), ranks, axis=1)
        return (own_columns * np.repeat(np.divide(alphas, ranks), ranks)).astype(np.float32)

    @classmethod
    def of(cls, plugins: Sequence[Plugin], alphas: Sequence[float]) -> "Bank":
        """Pads several plug-ins' joint rank to a power of two, so that few shapes compile."""
        ranks = [rank_of(plugin) for plugin in plugins]
        spare = (1 << (sum(ranks) - 1).bit_length()) - sum(ranks) if len(plugins) > 1 else 0

        def concatenate(parts: Sequence[np.ndarray], axis: int) -> np.ndarray:
            padding = np.zeros_like(parts[0], shape=np.where(np.arange(2) == axis, spare, parts[0].shape))
            return np.concatenate([*parts, padding], axis)

        scales = np.pad(cls.scales_of(ranks, alphas), ((0, 0), (0, spare)))
        return cls(join(plugins, concatenate), scales)

    def gates(self, positions: np.ndarray, cumulative: bool) -> np.ndarray:
        """The [batch, phases] gate for matches in the plug-ins at `positions`; -1 closes it (Eq. 10, 13)."""
        columns = np.arange(len(self.scales))
        return columns <= positions[:, None] if cumulative else columns == positions[:, None]

    def adapters(
        self,
        gates: jax.Array,
        codes: jax.Array,
        dtype: Any,
        dropout: float = 0.0,
        dropout_key: jax.Array | None = None,
    ) -> list[BlockAdapter]:
        """`gates` is [batch, length, phases] and `codes` is [batch, length, CODE_SIZE]."""
        scale = jnp.dot(gates.astype(jnp.float32), self.scales, precision="highest")
        unit_codes = codes.astype(jnp.float32) * CODE_SIZE**-0.5
        blocks = jax.tree.map(lambda matrix: matrix.astype(dtype), self.plugin)
        keys = [None] * len(blocks) if dropout_key is None else jax.random.split(dropout_key, len(blocks))
        return [
            BlockAdapter(sites, scale, unit_codes, key, dropout)
            for sites, key in zip(blocks, keys, strict=True)
        ]
