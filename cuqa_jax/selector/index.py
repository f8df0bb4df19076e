"""Finds the keys with the largest inner products: by ScaNN, or exactly in JAX."""

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cuqa_jax.errors import InputError, StoreError

BRUTE_FORCE_LIMIT = 8192
TREE_THRESHOLD = 100_000
_EXACT_BATCHES = (1, 16, 256)
_EXACT_BLOCK = 1 << 16


class Index(Protocol):
    def search(self, queries: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` key numbers for each query, in any order: [queries, count]."""

    def save(self, folder: Path) -> None:
        """Writes whatever is slow to rebuild."""


@functools.cache
def _top_k() -> Callable[..., Any]:
    import jax
    import jax.numpy as jnp

    @functools.partial(jax.jit, static_argnames="count")
    def top_k(queries: jax.Array, block: jax.Array, size: int, count: int) -> Any:
        products = jnp.matmul(queries, block.T, precision="highest")
        return jax.lax.top_k(jnp.where(jnp.arange(len(block)) < size, products, -jnp.inf), count)

    return top_k


def _padded(rows: np.ndarray, size: int) -> np.ndarray:
    return np.pad(rows, ((0, size - len(rows)), (0, 0)))


class ExactIndex:
    """Every inner product, in JAX. Shapes are rounded up, so that few programs are compiled."""

    def __init__(self, keys: np.ndarray) -> None:
        import jax

        self._size = len(keys)
        self._block = min(_EXACT_BLOCK, max(256, 1 << (len(keys) - 1).bit_length()))
        starts = range(0, len(keys), self._block)
        self._blocks = {
            at: jax.device_put(_padded(keys[at : at + self._block], self._block)) for at in starts
        }

    def _search_batch(self, queries: np.ndarray, count: int) -> np.ndarray:
        padded = _padded(queries, next(size for size in _EXACT_BATCHES if size >= len(queries)))
        products, numbers = [], []
        for start, block in self._blocks.items():
            product, number = _top_k()(padded, block, self._size - start, min(count, self._block))
            products.append(np.asarray(product)[: len(queries)])
            numbers.append(np.asarray(number)[: len(queries)] + start)
        best = np.argsort(-np.hstack(products), axis=1, kind="stable")[:, : min(count, self._size)]
        return np.take_along_axis(np.hstack(numbers), best, 1)

    def search(self, queries: np.ndarray, count: int) -> np.ndarray:
        step = _EXACT_BATCHES[-1]
        return np.vstack(
            [self._search_batch(queries[at : at + step], count) for at in range(0, len(queries), step)]
        )

    def save(self, folder: Path) -> None:
        """Nothing is slow to rebuild."""


@contextlib.contextmanager
def _without_native_logs() -> Iterator[None]:
    """ScaNN's C++ logs its progress to standard error, and offers no setting to stop."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


class ScannIndex:
    """Brute force for few keys, a scan of 4-bit codes for more, and a tree over such codes for many."""

    def __init__(self, searcher: Any, size: int) -> None:
        self._searcher, self._size = searcher, size

    @classmethod
    def build(cls, keys: np.ndarray) -> "ScannIndex":
        from scann import scann_ops_pybind

        builder = scann_ops_pybind.builder(keys, 1, "dot_product")
        if len(keys) <= BRUTE_FORCE_LIMIT:
            return cls(builder.score_brute_force().build(), len(keys))
        if len(keys) > TREE_THRESHOLD:
            leaves = round(len(keys) ** 0.5)
            builder = builder.tree(leaves, leaves // 5, training_sample_size=50 * leaves, spherical=True)
        builder = builder.score_ah(2, training_sample_size=4096, training_iterations=4).reorder(64)
        with _without_native_logs():
            return cls(builder.build(), len(keys))

    @classmethod
    def load(cls, folder: Path, keys: np.ndarray) -> "ScannIndex":
        from scann import scann_ops_pybind

        if len(keys) <= BRUTE_FORCE_LIMIT or not folder.is_dir():
            return cls.build(keys)
        if any(folder.glob("*.pkl")):  # ScaNN would unpickle it, and this index never writes one.
            raise StoreError(f"The index in {folder} holds a pickle.")
        try:
            searcher = scann_ops_pybind.load_searcher(str(folder.resolve()))
        except (OSError, RuntimeError, ValueError) as error:
            raise StoreError(f"Cannot read the index in {folder}: {error}") from error
        if searcher.size() != len(keys):
            raise StoreError(f"The index in {folder} was built for other questions.")
        return cls(searcher, len(keys))

    def search(self, queries: np.ndarray, count: int) -> np.ndarray:
        count = min(count, self._size)
        # A short result is padded with key 0, which is harmless: every candidate is scored again.
        return self._searcher.search_batched(queries, count, max(64, 2 * count))[0].astype(np.intp)

    def save(self, folder: Path) -> None:
        if self._size > BRUTE_FORCE_LIMIT:
            folder.mkdir(parents=True, exist_ok=True)
            self._searcher.serialize(str(folder.resolve()), relative_path=True)


def _uses_scann(choice: str) -> bool:
    installed = importlib.util.find_spec("scann") is not None
    if choice == "scann" and not installed:
        raise InputError("ScaNN is not installed here. Set the selector's index to 'auto' or 'exact'.")
    return installed and choice != "exact"


def open_index(keys: np.ndarray, choice: str, folder: Path | None = None) -> Index:
    """An index of at least one key, read from `folder` if one was saved there."""
    if not np.isfinite(keys.sum()):  # ScaNN would abort the process.
        raise StoreError("A stored question's key is not finite.")
    if not _uses_scann(choice):
        return ExactIndex(keys)
    return ScannIndex.build(keys) if folder is None else ScannIndex.load(folder, keys)
