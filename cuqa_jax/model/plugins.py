"""Plug-ins of either kind, and the gate that opens them for each question."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cuqa_jax.config import PluginSettings
from cuqa_jax.model import k_adapter, lora
from cuqa_jax.model.architecture import Architecture
from cuqa_jax.model.layers import Plugin

# Several phases' plug-ins, which one batch can mix.
Bank = lora.Bank | k_adapter.Bank

GATE_COLUMNS = 16


def new_plugin(arch: Architecture, settings: PluginSettings, rank: int, seed: int) -> Plugin:
    if settings.kind == "lora":
        return lora.new_plugin(arch, settings, rank, seed)
    return k_adapter.new_plugin(arch, settings, seed)


def scales_of(plugins: Sequence[Plugin], alphas: Sequence[float]) -> np.ndarray:
    """For each column of a gate, its plug-in's scale on that plug-in's own columns, and 0 on the others."""
    own = np.eye(-(-len(plugins) // GATE_COLUMNS) * GATE_COLUMNS, len(plugins), dtype=np.float32)
    if k_adapter.is_one(plugins[0]):
        return own
    ranks = [lora.rank_of(plugin) for plugin in plugins]
    return np.repeat(own * np.divide(alphas, ranks), ranks, axis=1).astype(np.float32)


def joined(plugins: Sequence[Plugin], scales: Any) -> Bank:
    """The bank of plug-ins that are on the devices."""
    if k_adapter.is_one(plugins[0]):
        return k_adapter.Bank(list(plugins), scales)
    return lora.Bank(lora.join(plugins), scales)


def bank(plugins: Sequence[Plugin], alphas: Sequence[float]) -> Bank:
    """The bank of plug-ins that are on the host."""
    scales = scales_of(plugins, alphas)
    return joined(plugins, scales) if k_adapter.is_one(plugins[0]) else lora.Bank.padded(plugins, scales)


def gates(bank: Bank, positions: np.ndarray, cumulative: bool) -> np.ndarray:
    """The [batch, phases] gate for matches in the plug-ins at `positions`; -1 closes it (Eq. 10, 13)."""
    columns = np.arange(len(bank.scales))
    return columns <= positions[:, None] if cumulative else columns == positions[:, None]
