"""K-Adapter plug-ins: decoder blocks beside the frozen decoder, which read its states.

With Hᵢ the decoder's states at adapter i, H its last states, and n scaling to a root mean square of 1,

    aᵢ = n(Blocksᵢ(n(Hᵢ) + aᵢ₋₁)),    h = H + Σₖ σₖ(q) · rms(H) · (W[n(H); a] + b)

where a is the last adapter's output, and W and b start at zero. `k_adapter` is one block on H (Eq. 14 of
the CuQA paper). `k_adapter_3` is the authors' three adapters of two blocks. A conditioned plug-in starts
from a₀ = Cc, where c is the matched fact's code.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cuqa_jax.config import PluginSettings
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.codes import CODE_SIZE, of_unit_length
from cuqa_jax.model.layers import Norm, Plugin, project
from cuqa_jax.model.probes import Probe
from cuqa_jax.model.t5 import T5, DecoderBlock, Plug, RunBlock

# (adapters, blocks in each)
_LAYOUTS = {"k_adapter": (1, 1), "k_adapter_3": (3, 2)}
_OUTPUT = "output"


def is_one(plugin: Plugin) -> bool:
    return _OUTPUT in plugin[0]


def shapes(arch: Architecture, settings: PluginSettings) -> dict[str, dict[str, tuple[int, ...]]]:
    adapters, blocks = _LAYOUTS[settings.kind]
    output: dict[str, tuple[int, ...]] = {"w": (arch.d_model, 2 * arch.d_model), "b": (arch.d_model,)}
    if settings.conditioned:
        output["c"] = (arch.d_model, CODE_SIZE)
    sites = {_OUTPUT: output}
    for adapter in range(adapters):
        site = sites[f"adapter{adapter}"] = {}
        Norm(arch, site.setdefault, "layer_norm")  # type: ignore[arg-type]
        for block in range(blocks):
            DecoderBlock(arch, site.setdefault, str(block))  # type: ignore[arg-type]
    return sites


def new_plugin(arch: Architecture, settings: PluginSettings, seed: int) -> Plugin:
    """A plug-in that changes nothing yet, with its blocks drawn as T5 initialises them."""
    random = np.random.default_rng(seed)

    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name in ("w", "b") or "layer_norm" in name:
            return np.full(shape, "layer_norm" in name, np.float32)
        inputs = 1 if name == "c" else shape[1] * (arch.d_kv if ".q." in name else 1)
        return inputs**-0.5 * random.standard_normal(shape, np.float32)

    sites = shapes(arch, settings)
    return [{site: {name: draw(name, shape) for name, shape in own.items()} for site, own in sites.items()}]


def _size(x: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def _block_names(weights: dict[str, Any]) -> list[str]:
    return sorted({name[0] for name in weights if name[0].isdigit()})


class _Adapter(NamedTuple):
    blocks: range
    norm: Norm


class Bank(NamedTuple):
    """Several phases' plug-ins. `scales[phase, plug-in]` is 1 for the phase's own."""

    plugins: Sequence[Plugin]
    scales: Any

    @property
    def extra_blocks(self) -> int:
        return sum(len(_block_names(weights)) for (sites,) in self.plugins for weights in sites.values())

    def opened(self, model: T5, gates: jax.Array, codes: jax.Array, probe: Probe) -> Plug:
        """`gates` is [batch, length, phases] and `codes` is [batch, length, CODE_SIZE]."""
        arch, openness = model.arch, jnp.dot(gates.astype(jnp.float32), self.scales, precision="highest")
        plugins = jax.tree.map(lambda w: w.astype(model.embedding.dtype) if w.ndim > 1 else w, self.plugins)
        blocks: list[DecoderBlock] = []

        def build(weights: dict[str, jax.Array]) -> _Adapter:
            first = len(blocks)
            for name in _block_names(weights):
                blocks.append(DecoderBlock(arch, lambda name, shape: weights[name], name))
            return _Adapter(
                range(first, len(blocks)), Norm(arch, lambda name, _: weights[name], "layer_norm")
            )

        networks = [[build(sites[site]) for site in sorted(sites) if site != _OUTPUT] for (sites,) in plugins]

        def finish(trail: list[jax.Array], run: RunBlock) -> jax.Array:
            last = result = trail[-1]
            for k, ((sites,), adapters) in enumerate(zip(plugins, networks, strict=True)):
                output = sites[_OUTPUT]
                a = project(of_unit_length(codes), output["c"]) if "c" in output else 0.0
                read = [trail[0], trail[len(trail) // 2], last][-len(adapters) :]
                for i, (adapter, states) in enumerate(zip(adapters, read, strict=True)):
                    a = probe.drop(f"{k}.{i}", states / _size(states) + a)
                    for number in adapter.blocks:
                        a = run(number, a)
                    a = adapter.norm(a)
                change = project(jnp.concatenate([last / _size(last), a], axis=-1), output["w"]) + output["b"]
                result += openness[..., k, None] * _size(last) * change
            return result

        return Plug(blocks=blocks, finish=finish)
