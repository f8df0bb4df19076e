"""Where arrays live: batches are split along the mesh's `data` axis, base weights along `model`."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from cuqa_jax.errors import InputError

_T = TypeVar("_T")

# Weights are [out, in]. Splitting one matrix's outputs and the next one's inputs needs a single sum.
_SPLIT_AXIS = {
    "q": 0,
    "k": 0,
    "v": 0,
    "o": 1,
    "wi": 0,
    "wi_0": 0,
    "wi_1": 0,
    "wo": 1,
    "shared": 0,
    "lm_head": 0,
}


@dataclasses.dataclass(frozen=True)
class Layout:
    mesh: Mesh

    @classmethod
    def over(cls, devices: Sequence[Any] | None = None, model_shards: int = 1) -> "Layout":
        """By default, over every device of every host."""
        devices = devices or jax.devices()
        if model_shards < 1 or len(devices) % model_shards:
            raise InputError(
                f"model_shards is {model_shards}, which does not divide the {len(devices)} devices."
            )
        grid = np.reshape(devices, (-1, model_shards))
        return cls(Mesh(grid, ("data", "model"), axis_types=(AxisType.Auto,) * 2))

    @classmethod
    def of(cls, model: Any) -> "Layout":
        return cls(model.embedding.get_value().sharding.mesh)

    @property
    def data_shards(self) -> int:
        return self.mesh.shape["data"]

    @property
    def everywhere(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def by_rows(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("data"))

    def of_weight(self, name: str, shape: Sequence[int]) -> NamedSharding:
        axis = _SPLIT_AXIS.get(name.split(".")[-2])
        if axis is None or shape[axis] % self.mesh.shape["model"]:
            return self.everywhere
        return NamedSharding(self.mesh, PartitionSpec(*[None] * axis, "model"))

    def replicate(self, tree: Any) -> Any:
        return place(tree, self.everywhere)

    def split(self, batch: Any) -> Any:
        """The first axis must be a multiple of `data_shards`."""
        return batch if self.mesh.size == 1 else place(batch, self.by_rows)  # a call moves it faster


def place(tree: Any, sharding: NamedSharding) -> Any:
    """Puts host arrays on the devices. Each host sends only the pieces that its own devices hold."""
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(np.shape(x), sharding, np.asarray(x).__getitem__), tree
    )


def ahead(work: Iterator[_T], pieces: int = 1) -> Iterator[_T]:
    """Keeps so many `pieces` of work started beyond those handed out, so that the devices never wait."""
    started = deque(itertools.islice(work, pieces))

    def in_turn() -> Iterator[_T]:
        while started:
            started.extend(itertools.islice(work, 1))
            yield started.popleft()

    return in_turn()


def fetch(array: Any) -> np.ndarray:
    """The whole array, on every host."""
    if isinstance(array, jax.Array) and not (array.is_fully_addressable or array.is_fully_replicated):
        from jax.experimental import multihost_utils

        return multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)
