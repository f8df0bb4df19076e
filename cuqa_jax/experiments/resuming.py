"""Keeps a run's finished phases, so that it resumes after them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from cuqa_jax import sharding
from cuqa_jax.experiments.learners import Learned
from cuqa_jax.store import disk
from cuqa_jax.training import preemption
from cuqa_jax.training.sharing import write_json
from cuqa_jax.training.snapshots import Snapshots


def kept(folder: Path, like: Any, train: Callable[[Snapshots], tuple[Any, Learned]]) -> tuple[Any, Learned]:
    """The weights, on the host and shaped `like` that, and the record that `train` gives or once gave."""
    finished, receipt = Snapshots(folder / "weights"), folder / "learned.json"
    if receipt.is_file() and (weights := finished.restore(like)) is not None:
        return weights, Learned(*json.loads(receipt.read_bytes()))
    with preemption.deferred():
        weights, learned = train(Snapshots(folder / "snapshots"))
        weights = jax.tree.map(sharding.fetch, weights)
        finished.save(weights)
        write_json(receipt, learned)
        disk.remove(folder / "snapshots")
    return weights, learned
