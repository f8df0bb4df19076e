"""The paper's model sizes. Each side runs in its own process, and so has the device's memory to itself."""

import importlib.util
from typing import Any

from cuqa_jax.bench.processes import timed
from cuqa_jax.errors import CuqaError

_RATES = ("training_rows_per_second", "answers_per_second")


def accelerator() -> dict[str, Any]:
    """T5-large's shape on the first device: agreement with the CPU, and rates beside PyTorch + PEFT."""
    run = timed("cuqa_jax.bench.large_ours")
    ours = run.result | {"host_peak_gb": run.peak_gb}
    if not ours["agreement_with_cpu"]["ok"]:
        raise CuqaError(f"This device's logits differ from the CPU's: {ours}")
    if not importlib.util.find_spec("peft"):
        return ours | {"peft": "not installed: it comes with the peers extra"}
    run = timed("cuqa_jax.bench.large_peft")
    peer = run.result | {"host_peak_gb": run.peak_gb}
    if (peer["device"] == "cpu") != (ours["device"] == "cpu"):
        return ours | {"peft": peer, "times_faster": "not comparable: only one side found the accelerator"}
    return ours | {"peft": peer, "times_faster": {rate: round(ours[rate] / peer[rate], 1) for rate in _RATES}}


def xxl_memory() -> dict[str, Any]:
    """Memory on each of eight simulated devices that share one T5-XXL."""
    return timed(
        "cuqa_jax.bench.xxl_memory", 8, env={"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    ).result
