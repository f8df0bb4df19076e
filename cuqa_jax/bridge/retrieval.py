"""Retrievers over a user's corpus: BM25, or a dense T5 encoder such as GTR."""

import dataclasses
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cuqa_jax import progress, sharding
from cuqa_jax.bridge.extra import library
from cuqa_jax.caches import cache_root, keep_compiled_programs
from cuqa_jax.data.passages import read_corpus
from cuqa_jax.data.reading import ReadOptions, Source
from cuqa_jax.data.tokenizer import Tokenizer
from cuqa_jax.errors import InputError, ModelError
from cuqa_jax.model import checkpoint, encoding
from cuqa_jax.model.backbone import precision
from cuqa_jax.model.t5 import T5
from cuqa_jax.rows import MAX_QUESTION_TOKENS
from cuqa_jax.selector.index import open_index
from cuqa_jax.store import disk

_TEXTS_AT_ONCE = 512
_PROJECTION = "2_Dense"

_log = logging.getLogger(__name__)


class BM25:
    """Passages that share no word with a question are never its candidates."""

    def __init__(self, corpus: Source, reading: ReadOptions | None = None) -> None:
        self._bm25s, self._passages = library("bm25s"), read_corpus(corpus, reading or ReadOptions())
        if not any(words := self._words(self._passages)):
            raise InputError("The corpus holds no word to search for.")
        self._index = self._bm25s.BM25()
        self._index.index(words, show_progress=False)

    def _words(self, texts: Sequence[str]) -> list[list[str]]:
        return self._bm25s.tokenize(list(texts), stopwords="en", return_ids=False, show_progress=False)

    def __call__(self, questions: Sequence[str], count: int) -> list[list[str]]:
        count = min(count, len(self._passages))
        found = self._index.retrieve(
            self._words(questions), k=count, show_progress=False, backend_selection="numpy"
        )
        return [[self._passages[i] for i in ids[scores > 0]] for ids, scores in zip(*found, strict=True)]


def _projection(name: str, folder: Path) -> np.ndarray | None:
    """The matrix that sentence-transformers applies after pooling, if the model has one."""
    import huggingface_hub
    import safetensors.numpy

    try:
        if not Path(name).expanduser().is_dir() and not (folder / _PROJECTION / "model.safetensors").exists():
            wanted = [f"{_PROJECTION}/config.json", f"{_PROJECTION}/model.safetensors"]
            huggingface_hub.snapshot_download(name, revision=folder.name, allow_patterns=wanted)
        if not (folder / _PROJECTION).exists():
            return None
        config = json.loads((folder / _PROJECTION / "config.json").read_bytes())
        matrix = safetensors.numpy.load_file(folder / _PROJECTION / "model.safetensors")["linear.weight"]
    except Exception as error:  # the hub client's errors share no base class
        raise ModelError(f"The projection in {name}/{_PROJECTION} cannot be read: {error}") from error
    if config.get("bias") or not config.get("activation_function", "Identity").endswith("Identity"):
        raise ModelError(f"The projection in {name}/{_PROJECTION} has a bias or an activation, unlike GTR's.")
    return matrix.astype(np.float32)


def _encoder_alone(folder: Path, dtype: str) -> T5:
    arch, weights = checkpoint.read(folder)
    arch = dataclasses.replace(arch, num_decoder_layers=0, tied=True)
    weights = {name: weight for name, weight in weights.items() if name.startswith(("encoder.", "shared."))}
    # A T5 without decoder blocks still has the decoder's norm and position table. They never run.
    for name, weight in list(weights.items()):
        if "relative_attention_bias" in name or "final_layer_norm" in name:
            weights[name.replace("encoder", "decoder")] = weight
    return checkpoint.build(arch, weights, dtype, sharding.Layout.over())


class Dense:
    """Ranks by the cosine of mean-pooled, projected encoder states. The corpus's vectors are cached."""

    def __init__(
        self,
        corpus: Source,
        model: str | os.PathLike[str],
        reading: ReadOptions | None = None,
        dtype: str = "auto",
    ) -> None:
        keep_compiled_programs()
        self._passages = read_corpus(corpus, reading or ReadOptions())
        folder, dtype = checkpoint.locate(os.fspath(model)), precision(dtype)
        self._projection = _projection(os.fspath(model), folder)
        self._model, self._tokenizer = _encoder_alone(folder, dtype), Tokenizer.load(folder)

        identity = disk.digest(json.dumps([disk.hash_files(folder), dtype, self._passages]).encode())
        if not (saved := cache_root() / f"corpus-{identity}.npy").exists():
            np.save(draft := saved.with_suffix(f".{os.getpid()}.npy"), self.vectors(self._passages))
            disk.publish(draft, saved)
        self._keys = np.load(saved)
        self._index = open_index(self._keys, "auto", approximate=False)

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Of unit length."""
        pooled, cut = [], 0
        with progress.bar("Encoding", len(texts), "texts") as bar:
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                tokens = self._tokenizer.encode(texts[start : start + _TEXTS_AT_ONCE])
                cut += sum(len(ids) > MAX_QUESTION_TOKENS for ids in tokens)
                fitting = [[*ids[:-1][: MAX_QUESTION_TOKENS - 1], ids[-1]] for ids in tokens]
                encoded = encoding.encode(self._model, fitting)
                pooled.append(np.add.reduceat(encoded.states, encoded.offsets[:-1]))
                bar.update(len(tokens))
        if cut:
            _log.warning(
                "The retriever reads only the first %d tokens of %d texts.", MAX_QUESTION_TOKENS, cut
            )
        vectors = np.vstack(pooled) if self._projection is None else np.vstack(pooled) @ self._projection.T
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def __call__(self, questions: Sequence[str], count: int) -> list[list[str]]:
        queries = self.vectors(questions)
        found = self._index.search(queries, count)
        return [
            [self._passages[i] for i in ids[np.argsort(-self._keys[ids] @ query, kind="stable")]]
            for query, ids in zip(queries, found, strict=True)
        ]
